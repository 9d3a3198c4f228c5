"""Events in a steady flow, tallied as they are made."""

import random
import threading
import time
from collections import Counter

from tests.history_model import stored_history, tallied
from tests.support import await_tally, find_store

HOUR, DAY = 3_600_000, 86_400_000
JOIN = {"window_seconds": 60, "lateness_seconds": 600}
MAPPING = {"segments": {"placement": "slot"}, "retraction_types": ["invalid"], "event_id": "eid"}
FIRST_SIMPLE_AD = 1_000_000


class Flow:
    """A fifth of the impressions carry an id; some of those are sent twice, clicked twice, or clicked first.

    The times cross a midnight after 10,000 events. One event in a hundred without an id is up to 40 days late. Each
    has a placement, which workers count by if their mapping is MAPPING. A click with an id names a wrong one.

    With `retracts`, a fifth of the clicks are taken back, from any partition. A retraction with an id comes twice, and
    states a wrong placement and a time a day later. A tenth of the other events then come twice with an event id.

    While `is_simple`, the events are for ads of their own, and none is late or has what release 0.1.0 does not know.
    """

    def __init__(self, kafka, topic, per_second=4000, ads=300, seed=1, retracts=False):
        self._topic, self._per_second, self._ads, self._chance = topic, per_second, ads, random.Random(seed)
        self._producer = kafka.producer(
            linger_ms=20,
            message_timeout_ms=0,
            topic_metadata_refresh_interval_ms=1000,
            socket_timeout_ms=3000,
            request_timeout_ms=3000,
        )
        self._shown, self._clicked = Counter(), Counter()
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self._start_ms = (int(time.time() * 1000) // DAY - 30) * DAY - 10_000
        self._by_hour, self._last_ms = Counter(), Counter()
        self._by_cell, self.retracted, self._retracts = Counter(), Counter(), retracts
        self.sent, self.is_simple = 0, False

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *failure):
        self._stop.set()
        self._thread.join()

    def _run(self):
        began = time.monotonic()
        while not self._stop.wait(max(0, began + self.sent / self._per_second - time.monotonic())):
            if len(self._producer) < 50_000:
                self.send(100)
            self._producer.poll(0 if len(self._producer) < 50_000 else 0.1)

    def send(self, impressions):
        draw, is_simple = self._chance.random, self.is_simple
        retracts = self._retracts and not is_simple
        for _ in range(impressions):
            ad, clicked, joined = int(draw() ** 2 * self._ads), draw() < 0.1, draw() < 0.2
            ad += FIRST_SIMPLE_AD * is_simple
            self._shown[ad] += 1
            self._clicked[ad] += clicked
            kinds, tail = [b"impression", b"click"][: 1 + clicked], b""
            if joined:
                tail, kinds = (
                    b',"impression_id":%d' % (self.sent + 1),
                    kinds[:: 1 if draw() < 0.5 else -1] * (1 + (draw() < 0.2)),
                )
            late_ms = int(draw() * 40 * DAY) if not joined and draw() < 0.01 and not is_simple else 0
            slot = self._shown[ad] % 3
            for position, kind in enumerate(kinds):
                self._by_cell[(str(ad), f"placement={slot}"), kind] += kind not in kinds[:position]
                said = 9 if joined and kind == b"click" else slot
                time_ms = self._start_ms + self.sent - late_ms
                self._by_hour[ad, kind, time_ms // HOUR * HOUR] += kind not in kinds[:position]
                self._last_ms[ad] = max(self._last_ms[ad], time_ms)
                if retracts and not joined and draw() < 0.1:
                    self._produce(kind, ad, time_ms, said, b',"eid":%d' % (self.sent + 1), copies=2)
                else:
                    self._produce(kind, ad, time_ms, said, tail)
                if retracts and kind == b"click" and kind not in kinds[:position] and draw() < 0.2:
                    self._retract(ad, time_ms, slot, tail)

    def _retract(self, ad, time_ms, slot, tail):
        self._clicked[ad] -= 1
        self._by_cell[(str(ad), f"placement={slot}"), b"click"] -= 1
        self._by_hour[ad, b"click", time_ms // HOUR * HOUR] -= 1
        self.retracted[str(ad)] += 1
        for stated in [(time_ms + DAY, 9)] * 2 if tail else [(time_ms, slot)]:
            self._produce(b"invalid", ad, *stated, tail)

    def _produce(self, *fields, copies=1):
        value = b'{"type":"%s","ad_id":%d,"ts":%d,"slot":%d%s}' % fields
        for _ in range(copies):
            self._producer.produce(self._topic, value, b"%d" % self.sent)
        self.sent += copies

    def more(self, events=4000):
        """Returns once that many more have been sent."""
        goal, deadline = self.sent + events, time.monotonic() + 120
        while self.sent < goal:
            assert time.monotonic() < deadline and self._thread.is_alive()
            time.sleep(0.02)

    def finish(self):
        """Stops, and returns each ad's (impressions, clicks)."""
        self.__exit__()
        assert self._producer.flush(120) == 0
        return {str(ad): (shown, self._clicked[ad]) for ad, shown in self._shown.items()}

    def history(self):
        counted = {(str(ad), kind.decode(), hour): count for (ad, kind, hour), count in self._by_hour.items()}
        return tallied(counted, {str(ad): time_ms for ad, time_ms in self._last_ms.items()})

    def cells(self):
        return {
            cell: (self._by_cell[cell, b"impression"], self._by_cell[cell, b"click"]) for cell, _ in list(self._by_cell)
        }

    def verify(self, url, seconds=60, **settings):
        status = await_tally(url, self.finish(), seconds, **settings)
        assert stored_history(find_store(url, **settings)) == self.history()
        return status
