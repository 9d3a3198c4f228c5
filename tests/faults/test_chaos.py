"""A rolling upgrade from the first release, and then random faults, one on the heels of another."""

import random
import sys
from collections import Counter
from contextlib import suppress

import pytest
from redis import RedisError

from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from tests.faults.flow import FIRST_SIMPLE_AD, Flow
from tests.faults.infrastructure import Infrastructure, first_release
from tests.history_model import stored_cells, stored_history
from tests.servers.product import COMMAND
from tests.support import await_tally, by_ad, find_store, stored

pytestmark = pytest.mark.chaos

WITHOUT_THE_OFFSET_CHECK = """
from betastream.cli import main
from betastream.store.scripts import APPLY
assert "then return 'offset' end" in APPLY.source
vars(APPLY)["source"] = APPLY.source.replace("then return 'offset' end", "then end")
main()
"""

COMMON = ["kill_worker", "stop_worker", "freeze_worker", "resume", "lose_reply", "delay_script", "roll_redis_back"]
COMMON += ["fail_redis_over", "fill_redis", "forget_scripts", "abort_transaction"]
OF_BROKERS = [
    "freeze_broker",
    "freeze_broker",
    "kill_broker",
    "stop_broker",
    *["change_leaders", "hang_transaction"] * 3,
]
EVENTS_PER_SECOND = 12_000


def upgrade_while_counting(site, flow, program, old_release):
    old_workers = [site.add_worker(env=old_release).ready() for _ in range(2)]
    flow.more(5 * EVENTS_PER_SECOND)
    site.kill_worker()
    flow.more(5 * EVENTS_PER_SECOND)
    assert read_status(find_store(site.redis.url)).totals["clicks"]
    for old in old_workers:
        site.add_worker(program).ready()
        flow.more(2 * EVENTS_PER_SECOND)
        old.stop(30)
        site.workers.remove(old)


def differences(expected, found):
    return sum(expected.get(key, 0) != found.get(key, 0) for key in expected.keys() | found.keys())


def of_later_ads(by_key):
    """The first release kept neither buckets nor cells, so only the totals are known of the ads that it counted."""
    return {key: count for key, count in by_key.items() if int(key[0]) < FIRST_SIMPLE_AD and count != (0, 0)}


def wrong_details(store, flow):
    """How many counts in days, hours and cells are wrong, and how many ads' retracted clicks."""
    expected, found = flow.history(), stored_history(store)
    for history in (expected, found):
        for (ad, hour, kind), count in history["hour"].items():
            history["store"][hour, kind] -= count * (int(ad) >= FIRST_SIMPLE_AD)
    counts = read_all_ads(store)
    pairs = {name: (of_later_ads(expected[name]), of_later_ads(found[name])) for name in ("day", "hour")}
    pairs["store's hour"] = expected["store"], found["store"]
    pairs["cell"] = of_later_ads(flow.cells()), of_later_ads(by_ad(stored_cells(store)))
    pairs["retracted clicks of an ad"] = flow.retracted, dict(zip(counts.ids, counts.retracted_clicks, strict=True))
    for name, pair in pairs.items():
        print(f"{differences(*pair):,} of {len(pair[0]):,} counts are wrong: {name}")
    return sum(differences(*pair) for pair in pairs.values())


def run(launch, folder, plan, program=COMMAND):
    """Returns how many impressions and clicks were lost and doubled, and how many other counts are wrong."""
    chance = random.Random(6)
    site = Infrastructure(chance, launch)
    flow = Flow(site.kafka, site.topic, EVENTS_PER_SECOND, ads=5000, retracts=True)
    flow.is_simple = True
    with flow:
        upgrade_while_counting(site, flow, program, first_release(folder))
        flow.is_simple = False
        for name in chance.sample(plan, len(plan)):
            getattr(site, name)()
            flow.more(EVENTS_PER_SECOND)
            site.restart_exited_workers()
        counted = read_status(find_store(site.redis.url)).totals["impressions"]
        flow.more(10 * EVENTS_PER_SECOND)
        site.restart_exited_workers()
        with suppress(AssertionError, RedisError):
            await_tally(site.redis.url, flow.finish(), 600 if program is COMMAND else 30)

    store = find_store(site.redis.url)
    expected, found = (
        Counter({(ad, kind): count for ad, pair in tally.items() for kind, count in enumerate(pair)})
        for tally in (flow.finish(), stored(store))
    )
    lost, doubled = (expected - found).total(), (found - expected).total()
    print(f"\n{len(plan)} faults over {flow.sent:,} events: {lost:,} lost, {doubled:,} doubled")
    print(f"{counted / read_status(store).totals['impressions']:.0%} of them were counted before the last fault")
    print(f"{sum(each.process.poll() == 0 for each in site.resumes)} of {len(site.resumes)} runs of resume succeeded")
    wrong = wrong_details(store, flow)
    assert not any("Traceback" in process.log for process in (*site.workers, *site.resumes))
    return lost, doubled, wrong


def test_nothing_is_lost_or_doubled(launch, tmp_path):
    assert run(launch, tmp_path, COMMON * 40 + OF_BROKERS * 7 + ["add_partition"] * 2) == (0, 0, 0)


def test_the_same_run_fails_without_the_offset_check(launch, tmp_path):
    lost, doubled, wrong = run(launch, tmp_path, COMMON * 3, [sys.executable, "-c", WITHOUT_THE_OFFSET_CHECK])
    assert lost + doubled > 0 and wrong > 0
