"""The consumer loop on a real Redis, with a broker and a clock that the test controls."""

import pytest

from betastream.ingest.consumer import Consumer
from betastream.ingest.health import Health
from betastream.ingest.kafka.records import KafkaRefusal, KafkaUnavailable, Partition
from betastream.runtime.watchdog import Watchdog
from betastream.settings import Settings
from betastream.store.connection import connect
from betastream.store.status import read_status
from betastream.store.store import Store
from tests.ingest.broker import Broker, MovableClock
from tests.store.test_watermark import hours_of_impressions
from tests.support import Writer, stored, tally, traffic


class Script:
    """Stands in for the stop event. Each wait moves the clock, and runs the test up to its next yield."""

    def __init__(self, clock):
        self.clock, self.steps, self.waits = clock, None, []
        self._done = False

    def is_set(self):
        return self._done

    def wait(self, seconds):
        self.clock.seconds += max(seconds, 0)
        self.waits.append(seconds)
        self._done = self._done or next(self.steps, "done") == "done"


class Stage:
    def __init__(self, url, partitions=1, **settings):
        self.broker, self.clock = Broker(partitions), MovableClock()
        self.health, self.script = Health(Watchdog(lambda: True), self.clock), Script(self.clock)
        self.settings = Settings(redis=url, topics=["t"], **settings)
        self.store = Store.open(connect(self.settings), self.settings)

    def run(self, steps):
        self.script.steps = steps()
        consumer = Consumer(self.settings, self.store, self.broker, self.health, self.script, {}, self.clock)
        consumer.run(self.broker)

    def seconds(self, seconds):
        """Lets the consumer run for that long by its clock."""
        end = self.clock.seconds + seconds
        while self.clock.seconds < end:
            yield


@pytest.fixture
def stage(redis):
    return Stage(redis.url, partitions=2)


def test_it_counts_what_is_there_and_what_comes_and_tells_kafka(stage):
    stage.broker[0].append(first := traffic(100, seed=1))

    def steps():
        assert stored(stage.store) == tally(first) and stage.health.problem is None
        stage.broker[1].append(second := traffic(50, seed=2))
        yield
        assert stored(stage.store) == tally(first + second)

    stage.run(steps)
    assert stage.broker.published == {Partition("t", 0): 100, Partition("t", 1): 50}


def test_records_that_another_worker_counted_meanwhile_are_not_counted_again(stage, redis):
    events = traffic(100)

    def steps():
        stage.broker[0].append(events)
        Writer(redis.url).write(events[:60])
        yield from stage.seconds(1)

    stage.run(steps)
    assert stored(stage.store) == tally(events)


def test_it_follows_its_assignment(stage):
    stage.broker.assigned = frozenset([Partition("t", 0)])
    stage.broker[0].append(first := traffic(10, seed=1))
    stage.broker[1].append(second := traffic(10, seed=2))

    def steps():
        assert stored(stage.store) == tally(first)
        stage.broker.assigned = frozenset([Partition("t", 1)])
        stage.broker[0].append(traffic(10, seed=3))
        yield from stage.seconds(1)

    stage.run(steps)
    assert stored(stage.store) == tally(first + second)


def test_an_outage_is_reported_and_waited_out_with_growing_pauses(stage):
    stage.broker[0].append(events := traffic(10))
    stage.broker.failures += [KafkaUnavailable("the broker is away")] * 6

    def steps():
        assert stage.health.problem == "the broker is away"
        yield from stage.seconds(8)

    stage.run(steps)
    assert stage.script.waits[:6] == [0.2, 0.4, 0.8, 1.6, 2, 2]
    assert (stored(stage.store), stage.health.problem) == (tally(events), None)


def test_an_idle_consumer_stays_ready_and_a_stalled_one_does_not(stage):
    def steps():
        yield from stage.seconds(20)
        assert stage.health.problem is None
        stage.clock.seconds += 16
        assert stage.health.problem == "no batch finished for 15 s"

    stage.run(steps)


def test_an_idle_consumer_notices_that_redis_went_back(stage, redis):
    stage.broker[0].append(events := traffic(10))

    def steps():
        redis.client.delete(*(stage.store.home.key(name) for name in ("offsets", "ads", "totals")))
        yield from stage.seconds(2)

    stage.run(steps)
    assert (stored(stage.store), read_status(stage.store).totals["rollbacks"]) == (tally(events), 1)


def test_a_topic_that_was_recreated_while_it_is_read_is_not_counted(stage):
    def steps():
        stage.broker[0].append(traffic(10))
        stage.broker.topic_id = "second"
        yield from stage.seconds(4)
        assert "recreated" in stage.health.problem

    stage.run(steps)
    assert stored(stage.store) == {}


def test_a_partition_that_cannot_be_read_pauses_no_other(redis):
    stage = Stage(redis.url, partitions=2)
    stage.broker[0].append(hours_of_impressions(0, 1, name="stuck"))
    stage.broker[0].open_transaction_at = 0

    def steps():
        for hour in range(5):
            Writer(redis.url).pass_time(11)
            yield from stage.seconds(1.5)
            stage.broker[1].append(hours_of_impressions(hour, hour + 1))
        yield from stage.seconds(1)

    stage.run(steps)
    status = read_status(stage.store)
    assert (stored(stage.store), status.lag) == ({"a": (5000, 0)}, {"t:0": 1000, "t:1": 0})
    assert status.open_impression_ids == 5000


@pytest.mark.parametrize("at_start", [True, False])
def test_a_partition_without_a_leader_is_named_while_the_others_count(stage, at_start):
    stage.broker[0].leader = -1 if at_start else 1

    def steps():
        stage.broker[0].leader = -1
        stage.broker[0].append(held_up := traffic(10, seed=1))
        yield from stage.seconds(6)
        stage.broker[1].append(counted := traffic(10, seed=2))
        yield
        assert stored(stage.store) == tally(counted)
        assert stage.health.problem.startswith("topic t, partition 0 cannot be read: it has no leader")
        stage.broker[0].leader = 2
        yield from stage.seconds(4)
        assert (stored(stage.store), stage.health.problem) == (tally(counted + held_up), None)

    stage.run(steps)


@pytest.mark.parametrize(("failure", "is_progress"), [(KafkaRefusal, True), (KafkaUnavailable, False)])
def test_a_partition_that_kafka_refuses_is_no_reason_to_restart(stage, failure, is_progress):
    stage.broker[0].failure = failure("no")
    progress = []

    def steps():
        yield from stage.seconds(6)
        stage.health.watchdog.note_progress = lambda: progress.append(True)
        yield from stage.seconds(2)

    stage.run(steps)
    assert (bool(progress), stage.health.problem) == (is_progress, "topic t, partition 0 cannot be read: no")
