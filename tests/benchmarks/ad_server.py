"""Events as an ad server writes them: nested JSON of 800 to 1,300 bytes, in two topics that are keyed by user."""

import json
import random
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

import msgspec
import numpy as np

from tests.benchmarks.stage import PARTITIONS, Load, zipf

MAPPING = {"ad": "ad.id", "campaign": "ad.campaign_id", "time": "timestamp"}
SEGMENTS = {"placement": "placement.slot", "device": "device.type"}
_WORDS = "news sport cars travel food music games finance health fashion science homes".split()  # noqa: SIM905
_CITIES = ["Berlin", "London", "Chicago", "Madrid", "Osaka", "Lagos"]
_ESCAPED_CITIES = ["München", "São Paulo", "서울", "Kraków"]
_AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.{}.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Version/{}.0 Mobile/15E{} Safari",
    "Mozilla/5.0 (Linux; Android 15; Pixel 9) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.{}.0 Mobile Safari",
]


@dataclass(frozen=True)
class Spelling:
    """The defaults are the main workload's."""

    headers: bool = True
    escapes: bool = True
    optional_fields: bool = True
    shuffled_keys: bool = False
    spaces: bool = False
    newline: bool = False


def _pool(make, size=20_000):
    return [make() for _ in range(size)]


class AdServer:
    """2% of the impressions are clicked up to a minute later. With `copies`, 0.5% of all events are sent twice."""

    def __init__(self, spelling=Spelling(), seed=1):
        self._chance, self._spelling = random.Random(seed), spelling
        self._users, self._pages, self._devices = _pool(self._user), _pool(self._page), _pool(self._device)

    def _has_optional(self, share):
        return not self._spelling.optional_fields or self._chance.random() < share

    def _user(self):
        chance = self._chance
        user = {"ip": ".".join(str(chance.randrange(1, 255)) for _ in range(4))}
        city = chance.choice(_CITIES + _ESCAPED_CITIES * self._spelling.escapes)
        user["geo"] = {"country": "DE", "city": city, "lat": round(chance.uniform(-60, 60), 4)}
        user["audiences"] = [chance.randrange(100_000) for _ in range(int(chance.expovariate(1 / 6)) % 40)]
        return user | ({"consent": chance.randbytes(40).hex()} if self._has_optional(0.4) else {})

    def _page(self):
        chance, words = self._chance, self._chance.sample(_WORDS, 5)
        title = " ".join(words).title() + (' "live"' if self._spelling.escapes and chance.random() < 0.3 else "")
        url = (
            f"https://www.{words[0]}{chance.randrange(500)}.example/{'-'.join(words)}?utm_id={chance.getrandbits(40):x}"
        )
        page = {"url": url, "title": title, "keywords": words[: chance.randrange(6)]}
        return page | ({"referrer": f"https://search.example/?q={'+'.join(words)}"} if self._has_optional(0.6) else {})

    def _device(self):
        chance = self._chance
        agent = chance.choice(_AGENTS).format(chance.randrange(120, 140), chance.randrange(7000))
        return {"type": chance.choice(["mobile", "desktop"]), "user_agent": agent, "screen": [1920, 1080]}

    def _uuid(self):
        return str(UUID(int=self._chance.getrandbits(128)))

    def impression(self, ad, time_ms):
        chance = self._chance
        event = {
            "event_id": self._uuid(),
            "type": "impression",
            "timestamp": iso(time_ms),
            "impression_id": self._uuid(),
            "user": {"id": f"{chance.getrandbits(64):016x}"} | chance.choice(self._users),
            "device": chance.choice(self._devices),
            "page": chance.choice(self._pages),
            "placement": {"slot": f"slot-{chance.randrange(12)}", "position": chance.randrange(5), "viewable": True},
            "ad": {"id": f"ad-{ad}", "campaign_id": f"c-{ad // 100}", "creative": {"id": 7 * ad, "size": "300x250"}},
            "auction": {"price": round(chance.random() * 5, 4), "currency": "EUR", "deal": None},
        }
        if self._has_optional(0.3):
            event["experiments"] = [{"name": word, "arm": chance.randrange(2)} for word in chance.sample(_WORDS, 3)]
        return event

    def events(self, impressions, ads, hours, copies):
        """Yields each event's time, its document, and whether it is a copy. The last one is about now."""
        first_ms, clicks = time.time() * 1000 - hours * 3_600_000 - 60_000, {}
        apart_ms = hours * 3_600_000 / impressions
        for number, ad in enumerate(zipf(np.random.default_rng(1), ads, impressions).tolist()):
            time_ms = int(first_ms + number * apart_ms)
            shown = self.impression(ad, time_ms)
            if self._chance.random() < 0.02:
                clicks[number + 1 + int(self._chance.random() * 60_000 / apart_ms)] = shown
            due = [shown]
            if number in clicks:
                due.append(clicks.pop(number) | {"event_id": self._uuid(), "type": "click", "timestamp": iso(time_ms)})
            for event in due:
                yield time_ms, event, False
                if copies and self._chance.random() < 0.005:
                    yield time_ms, event, True

    def as_json(self, event):
        spelling = self._spelling
        if spelling.shuffled_keys:
            event = dict(self._chance.sample(list(event.items()), len(event)))
        text = msgspec.json.encode(event)
        if spelling.spaces:
            text = msgspec.json.format(text, indent=0)
        if spelling.escapes:
            # As PHP's and Python's writers do.
            text = text.replace(b"://", b":\\/\\/").replace(b"example/", b"example\\/")
            city = event["user"]["geo"]["city"]
            text = text if city.isascii() else text.replace(f'"{city}"'.encode(), json.dumps(city).encode())
        return text + b"\n" * spelling.newline

    def fill(self, kafka, impressions, ads=10_000, hours=0.25, encode=None, codec="lz4"):
        """Returns what the topics count as without the join, and with it."""
        topics = {kind: kafka.create_topic(PARTITIONS) for kind in ("impression", "click")}
        producer = kafka.producer(compression_type=codec, linger_ms=20)
        sent, copies, encode = Counter(), Counter(), encode or self.as_json
        for time_ms, event, is_copy in self.events(impressions, ads, hours, copies=True):
            (copies if is_copy else sent)[event["ad"]["id"], event["type"]] += 1
            trace = f"00-{self._chance.getrandbits(128):032x}-{self._chance.getrandbits(64):016x}-01"
            headers = [("traceparent", trace)] * self._spelling.headers
            while len(producer) > 50_000:
                producer.poll(0.01)
            producer.produce(
                topics[event["type"]], encode(event), event["user"]["id"], timestamp=time_ms, headers=headers
            )
        assert producer.flush(120) == 0
        return tuple(Load.of(list(topics.values()), counts) for counts in (sent + copies, sent))


def iso(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
