import gzip

import pytest

from betastream.runtime.errors import UserError
from betastream.store import locks, writes
from betastream.store.archive import export_store
from betastream.store.importing import import_store
from betastream.store.status import read_status
from tests.faults.flow import JOIN
from tests.servers.product import command
from tests.servers.redis_server import RedisServer
from tests.store.test_join import clicked, outlast, shown
from tests.support import Writer, stored, traffic


def test_export_under_load_and_import_with_other_shards(flow, redis, launch, start, tmp_path):
    start("ingest", store={"shards": 3}, join=JOIN).ready()
    flow.more()
    other, path = launch(RedisServer), tmp_path / "store.gz"
    assert command("export", path, "--redis", redis.url).returncode == 0
    assert command("import", path, "--redis", other.url, "--shards", 2).returncode == 0
    assert "already holds a store" in command("import", path, "--redis", other.url).stderr
    start("ingest", redis=other.url, join=JOIN).ready()
    assert flow.verify(redis.url).group("accepted_from") == flow.verify(other.url).group("accepted_from")


@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 1)])
def test_open_impressions_move_with_their_ads(redis, tmp_path, before, after):
    ads = [f"ad-{number}" for number in range(9)]
    old = Writer(redis.url, store={"shards": before})
    old.write(
        [
            *(shown("x", ad) for ad in ads),
            shown("y", "ad-4"),
            clicked("y", None if before == 1 else "ad-4"),
            clicked("z"),
            *[shown("constant", "many")] * 60,
        ]
    )
    export_store(old.store, tmp_path / "store.gz")
    wanted = {"store": {"shards": after, "prefix": "new"}}
    import_store(redis.client, old.settings.model_validate(wanted), tmp_path / "store.gz")
    new = (
        Writer(redis.url, **wanted)
        .write([*(make("x", ad) for ad in ads for make in (shown, clicked)), clicked("y", "ad-4", 0.1)])
        .write([clicked("z"), shown("constant", "many")])
    )
    assert stored(new.store) == dict.fromkeys(ads, (1, 1)) | {"ad-4": (2, 2), "a": (0, 1), "many": (61, 0)}
    status = read_status(outlast(new).store)
    assert status.open_impression_ids == 0
    assert (status.group("skipped"), status.group("counted")) == ({"duplicate": 11}, {"unmatched": 1})


def test_shards_that_disagree_and_damaged_files_are_refused(redis, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_ATTEMPTS", 1)
    writer, path = Writer(redis.url, store={"shards": 2}), tmp_path / "store.gz"
    writes.write_shards(writer.store, writer.writes(traffic(50))[:1])
    with pytest.raises(UserError, match="different offsets"):
        export_store(writer.store, path)
    export_store(writer.write(traffic(50)).store, path)
    redis.client.flushall()
    whole = path.read_bytes()
    for damaged in (whole[:-20], gzip.compress(gzip.decompress(whole).rsplit(b"\n", 2)[0]), b"ad,clicks"):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="not a whole export"):
            import_store(redis.client, writer.settings, path)
    assert redis.client.dbsize() == 0
