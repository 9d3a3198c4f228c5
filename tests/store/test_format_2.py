"""A store that was written in format 2, from EVENTS. Neither file in format_2/ may ever be written anew."""

from pathlib import Path

import pytest

from betastream.settings import Settings
from betastream.store import journal, writes
from betastream.store.importing import import_store
from betastream.store.reads import read_all_ads
from betastream.store.status import read_rejects, read_status
from tests.history_model import stored_cells, stored_history, tallied
from tests.servers.process import until
from tests.store.test_format_1 import restore
from tests.support import NOW, Writer, by_ad, stored

FOLDER = Path(__file__).parent / "format_2"
HOUR, DAY = 3_600_000, 86_400_000
SETTINGS = {
    "store": {"shards": 2},
    "history": {"time_zone": "Europe/Berlin"},
    "mapping": {"segments": {"placement": "slot"}, "retraction_types": ["invalid"], "event_id": "event"},
    "measures": {"dwell": {"kind": "duration", "event": "click", "field": "dwell"}},
}
EVENTS = [
    {"ad_id": "봄", "campaign": "세일", "impressions": 70_000, "clicks": 300, "ts": NOW - 3 * DAY, "slot": "top"},
    {"ad_id": "봄", "impressions": 500, "clicks": 5, "ts": NOW - HOUR, "slot": "side"},
    {"ad_id": "봄", "type": "invalid", "ts": NOW - HOUR, "slot": "side"},
    {"ad_id": "b", "type": "impression", "impression_id": "clicked", "ts": NOW, "slot": "top"},
    {"ad_id": "b", "type": "click", "impression_id": "clicked", "ts": NOW, "dwell": 4.5},
    {"ad_id": "b", "type": "impression", "impression_id": "open", "ts": NOW, "slot": "side"},
    {"ad_id": "c", "type": "impression", "event": "once", "ts": NOW},
    {"ad_id": "c", "type": "invalid", "ts": NOW},
    b"junk",
]
# One more event, a clicked impression of the ad `queued`, was committed and not yet applied.


@pytest.mark.parametrize("source", ["keys", "export"])
def test_it_opens_whole_and_counting_goes_on(redis, start, source):
    if source == "keys":
        restore(redis.client, FOLDER)
    else:
        import_store(redis.client, Settings(), FOLDER / "export.gz")
    writer = Writer(redis.url, **SETTINGS)
    writes.apply_queued_steps(store := writer.store)
    assert stored(store) == {"봄": (70_500, 304), "b": (2, 1), "c": (1, 0), "queued": (1, 1)}
    assert (len(store.shards), writer.position(), read_all_ads(store).retracted_clicks.sum()) == (2, 10, 1)
    counted = {("봄", "impression", NOW - 3 * DAY): 70_000, ("봄", "click", NOW - 3 * DAY): 300}
    counted |= {("봄", "impression", NOW - HOUR): 500, ("봄", "click", NOW - HOUR): 4, ("b", "impression", NOW): 2}
    counted |= {(ad, "click", NOW): 1 for ad in ("b", "queued")} | {
        (ad, "impression", NOW): 1 for ad in ("c", "queued")
    }
    assert stored_history(store) == tallied(counted, zone="Europe/Berlin")
    assert [entry["shape"] for entry in read_rejects(store, 9)] == ["4 bytes that are not JSON"]
    assert [entry.action for entry in journal.entries(store).values()] == ["remove"]
    service = start("serve", **SETTINGS).ready()
    assert until(lambda: service.ad("b"))["measures"]["dwell"]["total"] == 4.5
    assert service.ad("봄")["campaign"] == "세일"

    # A copy by each kind of id, a click for the open impression, and one for the retraction that waits.
    writer.write([EVENTS[4], EVENTS[6], EVENTS[5] | {"type": "click", "slot": "top"}, EVENTS[7] | {"type": "click"}])
    assert stored(store) == {"봄": (70_500, 304), "b": (2, 2), "c": (1, 0), "queued": (1, 1)}
    assert read_status(store).group("skipped")["duplicate"] == 2
    cells = {("봄", "placement=top"): (70_000, 300), ("봄", "placement=side"): (500, 4)}
    assert by_ad(stored_cells(store)) == cells | {("b", "placement=top"): (1, 1), ("b", "placement=side"): (1, 1)}
