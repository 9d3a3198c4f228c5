from collections import Counter

import pytest

from betastream.ingest.kafka.fetcher import Fetcher, OutOfRange
from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.kafka.records import KafkaUnavailable
from tests.ingest.broker import Broker, MovableClock
from tests.support import traffic


def open_fetcher(broker, position=0):
    clock = MovableClock()
    readers = [
        PartitionReader(partition, broker.topic_id, position, log.end, clock) for partition, log in broker.logs.items()
    ]
    return Fetcher(broker, readers), readers, clock


def one_batch(fetcher):
    """The partition's number and the offsets of each slice, until there is none."""
    found, taken = [], fetcher.take(starts_batch=True)
    while taken:
        found.append((taken[0].number, taken[1].offsets.tolist()))
        taken = fetcher.take(starts_batch=False)
    return found


def problems(fetcher):
    return list(map(str, fetcher.problems()))


def offsets(slices, number):
    return [offset for partition, own in slices if partition == number for offset in own]


def test_each_record_comes_once_and_in_order_also_from_the_middle_of_a_batch():
    broker = Broker(2)
    for number in range(2):
        broker[number].append(traffic(100), copies=3)
    fetcher, _, _ = open_fetcher(broker, position=150)
    found = one_batch(fetcher)
    assert offsets(found, 0) == offsets(found, 1) == list(range(150, 300))
    assert one_batch(fetcher) == [] and not fetcher.is_behind
    broker[1].append(traffic(5))
    assert one_batch(fetcher) == [(1, [300, 301, 302, 303, 304])]


def test_a_partition_that_keeps_up_does_not_wait_behind_a_backlog():
    broker = Broker(3)
    for number in range(2):
        broker[number].append([b"{}"] * 10_000, copies=5)
    broker[2].append(traffic(10))
    fetcher, _, _ = open_fetcher(broker)
    found = one_batch(fetcher)
    assert found[0][0] == 2
    assert Counter(number for number, own in found for _ in own) == {0: 50_000, 1: 50_000, 2: 10}


def test_the_buffers_stay_bounded_whatever_the_backlog():
    broker = Broker(4)
    for number in range(4):
        broker[number].append([b"x" * 500_000], copies=40)
    fetcher, readers, _ = open_fetcher(broker)
    records, most_buffered = 0, 0
    while taken := fetcher.take(starts_batch=False):
        records += len(taken[1].offsets)
        most_buffered = max(most_buffered, sum(reader.buffered_bytes for reader in readers))
    assert records == 160 and 0 < most_buffered < 24 << 20


def test_a_paused_partition_is_neither_fetched_nor_waited_for():
    broker = Broker(2)
    for number in range(2):
        broker[number].append(traffic(10))
    fetcher, readers, _ = open_fetcher(broker)
    readers[0].paused = True
    assert one_batch(fetcher) == [(1, list(range(10)))] and not fetcher.is_behind
    assert all(readers[0].partition not in wanted for wanted in broker.fetches)
    readers[0].paused = False
    assert one_batch(fetcher) == [(0, list(range(10)))]


def test_records_behind_an_open_transaction_are_lag_that_grows_older():
    broker = Broker()
    broker[0].append(traffic(10))
    fetcher, (reader,), clock = open_fetcher(broker)
    one_batch(fetcher)
    assert reader.end.complete_ago_ms(reader.position) == 0
    broker[0].open_transaction_at = 10
    broker[0].append(traffic(5))
    clock.seconds += 40
    assert one_batch(fetcher) == [] and not fetcher.is_behind
    assert (reader.end.high_watermark, reader.end.complete_ago_ms(reader.position)) == (15, 40_000)
    broker[0].open_transaction_at = None
    one_batch(fetcher)
    assert (reader.position, reader.end.complete_ago_ms(reader.position)) == (15, 0)


def test_a_producer_that_always_has_a_transaction_open_is_kept_up_with():
    broker = Broker()
    fetcher, (reader,), clock = open_fetcher(broker)
    for _ in range(100):
        broker[0].open_transaction_at = broker[0].end
        broker[0].append(traffic(5))
        clock.seconds += 2
        one_batch(fetcher)
        assert reader.position < reader.end.high_watermark and reader.end.complete_ago_ms(reader.position) == 2000


def test_a_partition_whose_fetches_bring_nothing_is_not_catching_up_even_beside_a_busy_one():
    broker = Broker(2)
    broker[0].append(traffic(10))
    broker[0].gives_nothing = True
    fetcher, (stuck, _), clock = open_fetcher(broker)
    for _ in range(12):
        clock.seconds += 1
        one_batch(fetcher)
        broker[1].append(traffic(1))
        fetcher.take(starts_batch=True)
    assert not stuck.is_catching_up and stuck.end.complete_ago_ms(stuck.position) is None


def test_a_frozen_broker_holds_up_only_its_partitions_and_only_until_they_have_new_leaders():
    broker = Broker(2)
    broker[1].leader = 2
    broker.frozen.add(1)
    broker[0].append(traffic(10))
    fetcher, _, clock = open_fetcher(broker)
    fetcher.take(starts_batch=True)
    clock.seconds += 6
    broker[1].append(traffic(5))
    assert one_batch(fetcher) == [(1, list(range(5)))] and not fetcher.is_behind
    assert problems(fetcher) == ["topic t, partition 0 cannot be read: its broker does not answer"]
    broker[0].leader = 2
    assert (one_batch(fetcher), problems(fetcher)) == ([(0, list(range(10)))], [])


def test_a_failure_is_named_once_it_lasts_and_a_lost_position_is_raised():
    broker = Broker()
    broker[0].append(traffic(10))
    broker[0].failure = KafkaUnavailable("down")
    fetcher, _, clock = open_fetcher(broker)
    assert (one_batch(fetcher), problems(fetcher)) == ([], [])
    clock.seconds += 6
    assert (one_batch(fetcher), problems(fetcher)) == ([], ["topic t, partition 0 cannot be read: down"])
    clock.seconds += 1
    broker[0].failure, broker[0].start = None, 5
    with pytest.raises(OutOfRange):
        one_batch(fetcher)


def test_slow_decoding_is_not_blamed_on_the_broker():
    broker = Broker(2)
    broker[0].append([b"x" * 500_000], copies=40)
    fetcher, _, clock = open_fetcher(broker)
    while fetcher.take(starts_batch=True):
        clock.seconds += 6
        assert problems(fetcher) == []


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_batch_that_cannot_be_decompressed_stops_its_partition_alone(codec):
    broker = Broker(2)
    for number in range(2):
        broker[number].append(traffic(10), copies=2)
    damaged = bytearray(broker[0].batches[1].data)
    damaged[22] = codec
    broker[0].batches[1] = broker[0].batches[1]._replace(data=memoryview(damaged))
    fetcher, readers, _ = open_fetcher(broker)
    assert offsets(one_batch(fetcher), 1) == list(range(20)) and readers[0].position == 0
    assert problems(fetcher) == ["topic t, partition 0 cannot be read: the batch at offset 10 cannot be decompressed"]
