"""Which field of a topic's events is the ad, the campaign, the time, an id or a segment."""

import time
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC

import numpy as np

from betastream.events.propose.fields import Field, rank_of
from betastream.events.times import TimeReader

_AD = "ad creative advert crid banner promotion promo asset artwork variant"
_CAMPAIGN = "campaign camp cmp cid flight"
_IMPRESSION_ID = "impression imp serve serving delivery view render auction bid request req"
_EVENT_ID = "event message msg uuid"
_ID = "id ref key code uuid no number"
_TIME = "time timestamp ts at when date datetime"
_DIMENSIONS = "placement slot position surface zone device platform country os site publisher"
_PEOPLE = (
    "user uid visitor viewer session device cookie ip customer member account who client "
    "anonymous email gaid aaid idfa ifa"
)
# A field such as ad_format or creative_url speaks of the ad without being its id.
_ATTRIBUTES = "type kind format size width height url unit group set server network count price cost text title blocker"
_MOST_SEGMENT_VALUES = 50
_YEAR_2000_MS = 946_684_800_000
_DAY_MS = 86_400_000


def _best(fields: list[Field], hints: str, unless: str) -> Field | None:
    """The field with the most telling name. An id goes before a name."""
    named = [each for each in fields if rank_of(each.name, hints, unless) and each.ids]
    return max(named, key=lambda each: (bool(rank_of(each.name, _ID)), rank_of(each.name, hints)), default=None)


def find_ad(fields: list[Field]) -> Field | None:
    """By its name, and by choice one whose values come back, since an adid may be a phone's advertising id."""
    unless = f"{_ATTRIBUTES} {_CAMPAIGN} {_DIMENSIONS} {_PEOPLE} {_IMPRESSION_ID} event"
    repeating = [each for each in fields if len(each.distinct) < 0.8 * len(each.values)]
    return _best(repeating, _AD, unless) or _best(fields, _AD, unless)


def find_weight(fields: list[Field]) -> Field | None:
    """A count of the events that each stands for."""
    return next((each for each in fields if each.is_count and each.name.lower() in ("count", "event_count")), None)


def guess_ad(fields: list[Field]) -> Field | None:
    """Where no name tells: of the fields whose values keep coming back, an id with the most."""
    unless = f"{_ATTRIBUTES} {_CAMPAIGN} {_DIMENSIONS} {_PEOPLE}"
    repeating = [each for each in fields if 1 < len(set(each.ids.values())) <= len(each.ids) / 3]
    likely = [each for each in repeating if not rank_of(each.path, unless)]
    return max(likely, key=lambda each: (bool(rank_of(each.name, _ID)), len(each.distinct)), default=None)


def find_campaign(fields: list[Field]) -> Field | None:
    """By its name."""
    return _best(fields, _CAMPAIGN, unless=f"{_ATTRIBUTES} budget start end")


def times_of(field: Field) -> dict[int, float]:
    """The field's values as times, by event. It is empty unless nearly all are past times of this century."""
    times = TimeReader("auto", UTC).read(list(field.values.values()))
    are_likely = (times > _YEAR_2000_MS) & (times < time.time() * 1000 + _DAY_MS)
    return dict(zip(field.values, times.tolist(), strict=True)) if are_likely.mean() > 0.9 else {}


def find_time(fields: list[Field]) -> Field | None:
    """A time that changes from event to event, and by choice not that at which something took the event in."""

    def merit(field: Field) -> tuple[bool, bool, bool, int]:
        changes = len(field.distinct) > len(field.values) / 10
        is_own = not rank_of(field.path, "received ingested processed sent loaded etl start end since expires user")
        return is_own, changes, bool(rank_of(field.name, _TIME)), len(field.distinct)

    # A long number may be an id, unless its name says otherwise or all its values lie within a month.
    timed = [(each, list(times.values())) for each in fields if (times := times_of(each))]
    likely = [
        each
        for each, times in timed
        if rank_of(each.name, _TIME)
        or not (rank_of(each.name, _ID) or np.nanmax(times) - np.nanmin(times) > 30 * _DAY_MS)
    ]
    return max(likely, key=merit, default=None)


def id_rank(field: Field) -> int:
    """How strongly the name says that the field is an impression id."""
    return rank_of(field.name, _IMPRESSION_ID, unless=f"{_ATTRIBUTES} {_TIME} {_PEOPLE} page")


def unique_ids(fields: list[Field], events: Collection[int], ad: Field | None) -> list[Field]:
    """The fields that tell those events apart: a value comes with the same ad again only in a retry, and seldom.

    A retry has the same values throughout. The more a field's name promises, the more of them may differ.
    """
    untimed = [each for each in fields if not times_of(each)]
    found = []
    for field in fields:
        by_id = defaultdict(list)
        for event in field.ids.keys() & events:
            by_id[field.ids[event], ad and ad.values.get(event)].append(event)
        is_unique = len(by_id) >= 0.8 * len(events) and len({key[0] for key in by_id}) > len(events) / 20
        if not is_unique or rank_of(field.name, _PEOPLE):
            continue
        is_named = id_rank(field) or rank_of(field.name, _EVENT_ID)
        alike = [] if rank_of(field.name, "impression imp") else untimed if is_named else fields
        copies = [each for each in by_id.values() if len(each) > 1]
        if all(len(set(map(other.values.get, each))) == 1 for each in copies for other in alike):
            found.append(field)
    return found


def find_event_id(unique: list[Field]) -> Field | None:
    """Remembering ids takes memory, so one is proposed only if the sample has copies."""
    copied = [each for each in unique if len(set(each.ids.values())) < len(each.ids)]
    return _best(copied, _EVENT_ID, unless=f"{_ATTRIBUTES} {_TIME} {_IMPRESSION_ID}")


def find_segments(fields: list[Field]) -> dict[str, Field]:
    """By the name of the dimension, the most useful first."""
    few = [each for each in fields if 1 < len(each.distinct) <= min(_MOST_SEGMENT_VALUES, len(each.values) / 3)]
    found: dict[str, Field] = {}
    for name in _DIMENSIONS.split():
        named = [
            each for each in few if rank_of(each.name, name, "version size width height") and each not in found.values()
        ]
        if named:
            found[name] = min(named, key=lambda each: len(each.distinct))
    return found
