import time

import numpy as np
import pytest

from betastream.serve.metrics.selection import Selection
from betastream.stats.arrays import objects
from tests.serve.conftest import ADS
from tests.servers.process import until
from tests.support import Writer

NAMES = objects([f"ad-{number}" for number in range(100)])


def test_the_cap_is_shared_and_does_not_churn():
    selection, traffic, urgency = Selection(9, ["ad-0"]), np.arange(100.0) * 100, np.zeros(100, dtype=int)
    urgency[10:30], urgency[1] = 1, 2
    first = selection.choose(NAMES, traffic, urgency, 0).tolist()
    assert first == [0, 1, 27, 28, 29, 96, 97, 98, 99]
    urgency[1], random = 0, np.random.default_rng(1)
    for minute in range(10):
        assert (
            selection.choose(NAMES, traffic * random.uniform(0.8, 1.2, 100), urgency, minute * 60_000).tolist() == first
        )
    traffic[50] = 1e6
    assert selection.choose(NAMES, traffic, urgency, 600_000).tolist() == [0, 26, 27, 28, 29, 50, 97, 98, 99]


def test_odd_ids_stay_text(served):
    assert served.by_ad("betastream_ad_clicks") == {ad: clicks for ad, (_, clicks, _) in ADS.items()}


def test_ads_and_campaigns_beyond_the_caps_still_count(redis, start):
    now, day = time.time() * 1000, 86_400_000

    def ad(name, *ages):
        return [{"ad_id": name, "campaign": name, "impressions": 3, "clicks": 0, "ts": now - age} for age in ages]

    stuck = [event for number in range(5) for event in ad(f"stuck-{number}", day, 0)]
    Writer(redis.url).write([*stuck, *ad("new", 0), *ad("retired", 9 * day, day)], at_end=True, timestamp=now)
    service = start("serve", metrics={"max_ads": 2, "max_campaigns": 2, "pinned_ads": ["retired"]}).ready()
    assert set(service.by_ad("betastream_ad_ctr_mean")) == {"retired", "stuck-0"}
    assert service.samples("betastream_unexported_ads") == [({}, 5)]
    for name, expected in (("flagged", 7), ("alerting", 5)):
        samples = service.samples(f"betastream_campaign_{name}_ads")
        low = {labels["campaign"]: ads for labels, ads in samples if labels["flag"] == "low_evidence"}
        assert (len(low), sum(low.values())) == (3, expected)


def test_change_flags_wait_for_a_backlog_and_an_unserved_ad_grows_uncertain(redis, start):
    now, writer = time.time() * 1000, Writer(redis.url, partitions=2)
    steady = [{"ad_id": "a", "impressions": 10_000, "clicks": 200, "ts": now - hours * 3.6e6} for hours in range(1, 30)]
    old = {"ad_id": "old", "impressions": 10**6, "clicks": 50_000, "ts": now - 30 * 86_400_000}
    writer.write([*steady, old, {"ad_id": "a", "impressions": 20_000, "clicks": 0}], at_end=True, timestamp=now)
    service = start("serve", prior="1,49", target=0.03).ready()
    assert service.ad("a")["flags"] == []
    writer.write([], partition=1, at_end=True)
    until(lambda: service.ad("a")["flags"] == ["ctr_drop", "below_target"])
    until(lambda: service.by_ad("betastream_ad_ctr_drop") == {"a": 1, "old": 0})
    assert service.ad("old")["recent"]["1d"]["mean"] == pytest.approx(0.02, rel=1e-3)
