import pytest

from tests.servers.process import until
from tests.servers.product import Betastream
from tests.servers.redis_server import RedisServer
from tests.support import Writer

ODD_IDS = [
    'say "hi"',
    "line\nbreak",
    "<img src=x onerror=alert(1)>",
    "a/b/../c",
    "봄 세일",
    "100%",
    "back\\slash",
    "a?b#c",
]
ADS = {
    **{f"spring-{number}": ("spring", 80 + 4 * number, 10_000) for number in range(12)},
    **{f"search-{number}": ("search", 280 + 10 * number, 1000) for number in range(3)},
    **dict.fromkeys(ODD_IDS, ('<b>"odd"</b>/봄', 2, 10_000)),
    "lucky": ("spring", 2, 5),
    "coin": ("", 15, 20),
    "known": ("", 20, 1000),
    "huge": ("huge", 10**10, 10**12),
}
SETTINGS = {
    "campaigns": {"spring": {"target": 0.01}},
    "ads": {"coin": {"prior": "uniform"}, "known": {"prior": "1,49"}},
    "measures": {
        "sales": {"kind": "count", "event": "sale"},
        "dwell": {"kind": "duration", "event": "click", "field": "dwell", "threshold": 5},
        "cost": {"kind": "value", "event": "sale", "field": "cost"},
    },
}


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """A service on a store that no test changes."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        events = [{"ad_id": ad, "campaign": name, "clicks": k, "impressions": n} for ad, (name, k, n) in ADS.items()]
        events += [{"ad_id": "known", "type": "sale", "cost": cost} for cost in (2, 4)]
        Writer(redis.url, store={"shards": 2}, measures=SETTINGS["measures"]).write(events, at_end=True)
        with Betastream("serve", tmp_path_factory.mktemp("serve"), redis=redis.url, **SETTINGS) as service:
            until(lambda: service.ready().get("/v1/ads")["total"] == len(ADS))
            service.redis = redis
            yield service
