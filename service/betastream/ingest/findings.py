"""What a sample of the topics' events shows to be wrong with their mappings, although events would count."""

from collections import Counter
from collections.abc import Iterator

from betastream.events.event_table import NO_AD, Events
from betastream.events.ids import read_impression_ids
from betastream.events.reasons import Reason
from betastream.ingest.kafka.sampling import TopicSample
from betastream.settings import Settings

_ENOUGH_EVENTS = 20


def _of_topic(sample: TopicSample) -> Iterator[str]:
    events = sample.events
    rejected = Counter(Reason(code).name for code in events.reason if code and Reason(code).is_rejection)
    if rejected:
        reasons = ", ".join(name for name, _ in rejected.most_common(3))
        yield f"{rejected.total():,} of its newest {len(events):,} events would be rejected ({reasons})"
    events = events[events.reason == 0]
    if not len(events):
        return
    if not events.own_time.any():
        yield "no event's time is read, so Kafka's timestamps would be used; map `time`"
    ads = events.ads[events.ad[events.ad != NO_AD]].tolist()
    real, _ = read_impression_ids(ads)
    if placeholders := Counter(ad for ad, text in zip(ads, real, strict=True) if not text and ad != "0"):
        ad, count = placeholders.most_common(1)[0]
        yield f"{count:,} events have the placeholder {ad!r} as their ad, and would count as one ad"
    if "impression_id" in sample.roles and not events.joinable.any() and len(events) >= _ENOUGH_EVENTS:
        yield "its impression ids are placeholders, so copies would not be removed"
    for name, ids in (("impression", events.impression_id[events.joinable]), ("event", events.event_id)):
        given = Counter(filter(None, ids))
        if given.total() >= _ENOUGH_EVENTS and 2 * max(given.values()) > given.total():
            yield f"most events have the same {name} id, {max(given, key=given.__getitem__)!r}, which is a placeholder"


def _ids(samples: list[Events], clicks: bool) -> dict[str, float]:
    """The impression ids of the clicks, or of the impressions, each with its time."""
    found: dict[str, float] = {}
    for events in samples:
        chosen = events.joinable & ((events.impressions == 0) == clicks)
        found |= zip(events.impression_id[chosen], events.time_ms[chosen], strict=True)
    return found


def _ads(samples: list[Events]) -> set[str]:
    return {ad for events in samples for ad in events.compacted().ads}


def _of_clicks(samples: list[Events], settings: Settings) -> Iterator[str]:
    impressions = sum(events.impressions.sum() for events in samples)
    clicks = sum(events.clicks.sum() for events in samples)
    if impressions >= _ENOUGH_EVENTS and not clicks:
        yield f"beside {impressions:,.0f} impressions there is no click; check `click_types` or `click`"
    if not (impressions and clicks):
        return
    shown, clicked = _ids(samples, clicks=False), _ids(samples, clicks=True)
    # The sample of clicks may reach further back than that of impressions.
    since_ms = min(shown.values(), default=0)
    comparable = sum(time_ms >= since_ms for time_ms in clicked.values())
    if comparable >= 3 and shown.keys().isdisjoint(clicked):
        need_match = settings.join.require_impression or any((events.ad == NO_AD).any() for events in samples)
        outcome = "they would not count" if need_match else "copies and segments would be missed"
        yield f"no click has the impression id of an impression, so {outcome}; check `impression_id`"
    shown_ads = _ads([events[events.impressions > 0] for events in samples])
    clicked_ads = _ads([events[events.clicks > 0] for events in samples])
    if clicks >= 3 and clicked_ads and shown_ads.isdisjoint(clicked_ads):
        yield f"clicks name ads such as {min(clicked_ads)!r}, but impressions others, such as {min(shown_ads)!r}"


def findings(samples: dict[str, TopicSample], settings: Settings) -> list[str]:
    """Each is the rest of a sentence."""
    found = [f"in topic {name}, {each}" for name, sample in samples.items() for each in _of_topic(sample)]
    accepted = [sample.events[sample.events.reason == 0] for sample in samples.values()]
    return [*found, *_of_clicks(accepted, settings)]
