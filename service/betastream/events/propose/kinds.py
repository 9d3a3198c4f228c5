"""What tells a topic's impressions from its clicks: a type, a click flag, or the topic's own name."""

from collections import Counter
from typing import Any, NamedTuple

from betastream.events.propose.fields import Field, rank_of
from betastream.events.rules import read_flag

_IMPRESSION = (
    "impression imp impr shown served displayed rendered show serve display render viewed view seen exposure win"
)
_CLICK = "click clicked clickthrough clk tap tapped press pressed"
_ADS = "ad advert banner creative promo promotion sponsored"
# These mark events that are like an ad's impression or click, but are not.
_OTHER_EVENTS = "page screen product button link menu viewable invalid fraud error failed close complete"
_TYPE = "type kind event action verb name"
_MOST_TYPES = 200


class Kinds(NamedTuple):
    """The keys of a mapping that say which events are which, and the numbers of the sample's events of each kind."""

    keys: dict[str, Any]
    impressions: set[int]
    clicks: set[int]
    doubts: list[str]


def _types(values: set[str], hints: str, unless: str) -> list[str]:
    """The values with the most telling word. If some speak of ads, the others are about something else."""
    about_ads = {value for value in values if rank_of(value, f"impression {_ADS}")}
    ranks = {value: (value in about_ads, rank_of(value, hints, unless)) for value in values}
    best = max((rank for rank in ranks.values() if rank[1]), default=None)
    return sorted(value for value, rank in ranks.items() if rank == best)


def _by_values(field: Field, shown: list[Any], clicked: list[Any], doubts: list[str]) -> Kinds:
    keys = {"type": field.path, "impression_types": list(map(str, shown)), "click_types": list(map(str, clicked))}
    for key, kind in (("impression_types", "impression"), ("click_types", "click")):
        keys[key] = keys[key] or [kind]
    if others := sorted(map(str, field.distinct - {*shown, *clicked})):
        doubts = [*doubts, f"Events of these types are left out: {', '.join(map(repr, others[:10]))}."]
    impressions, clicks = (
        {event for event, value in field.values.items() if value in each} for each in (shown, clicked)
    )
    return Kinds(keys, impressions, clicks, doubts)


def find_kinds(topic: str, fields: list[Field], events: int) -> Kinds | None:
    """None if nothing in the sample tells."""
    everything = set(range(events))
    typed = []
    candidates = [each for each in fields if len(each.distinct) <= _MOST_TYPES and each.share_of(everything) > 0.9]
    for field in candidates:
        texts = {value for value in field.distinct if isinstance(value, str) and "//" not in value}
        clicked = _types(texts, _CLICK, _OTHER_EVENTS)
        typed.append((field, _types(texts, _IMPRESSION, f"{_OTHER_EVENTS} {_CLICK}"), clicked))
    typed.sort(key=lambda each: (-bool(each[1]) - bool(each[2]), -rank_of(each[0].name, _TYPE)))
    if typed and all(typed[0][1:]):
        return _by_values(*typed[0], doubts=[])

    numbers = [each for each in fields if each.is_count]
    shown, clicked = (
        [each.path for each in numbers if rank_of(each.name, hints, f"{_OTHER_EVENTS} id time ts at")]
        for hints in ("impression imp impr view", "click clk")
    )
    if shown and clicked and shown[0] != clicked[0]:
        return Kinds({"impressions": shown[0], "clicks": clicked[0]}, everything, set(), [])
    for field in fields:
        is_flag = all(read_flag(value) >= 0 for value in field.distinct)
        if is_flag and rank_of(field.name, _CLICK, unless="can invalid tracking enabled"):
            return Kinds({"every_record_is": "impression", "click": field.path}, everything, set(), [])
    # Beside a type that names only one kind, the topic's name is no proof that there are no other events.
    if typed and any(typed[0][1:]) and rank_of(typed[0][0].name, _TYPE) and len(typed[0][0].distinct) > 1:
        return _by_values(*typed[0], doubts=[])
    if rank_of(topic, _CLICK, unless=_IMPRESSION):
        return Kinds({"every_record_is": "click"}, set(), everything, [])
    if rank_of(topic, _IMPRESSION, unless=_CLICK):
        return Kinds({"every_record_is": "impression"}, everything, set(), [])
    if typed and any(typed[0][1:]):
        return _by_values(*typed[0], doubts=[])

    for field in sorted(candidates, key=lambda each: -rank_of(each.name, _TYPE)):
        if len(field.distinct) == 2 and rank_of(field.name, _TYPE, unless="device user os ad"):
            (common, _), (rare, times) = Counter(field.values.values()).most_common()
            if times < events / 4:
                return _by_values(
                    field, [common], [rare], [f"It is a guess that {rare!r}, the rarer type, is a click."]
                )
    return None
