import yaml

from betastream.settings import reloading
from betastream.settings.reloading import SettingsFile
from tests.servers.process import until
from tests.support import Writer


def swap_like_a_config_map(config, version, text):
    """The file is a link into `..data`, which is a link that is replaced."""
    folder = config.parent
    (folder / version).mkdir()
    (folder / version / config.name).write_text(text)
    for link, target in ((folder / "..data", version), (config, f"..data/{config.name}")):
        if link.name == "..data" or not link.is_symlink():
            (folder / "link").symlink_to(target)
            (folder / "link").replace(link)


def test_edits_reach_answers_lists_metrics_and_redis(redis, start):
    Writer(redis.url).write([{"ad_id": "a", "campaign": "c", "impressions": 10_000, "clicks": 100}], at_end=True)
    service = start("serve", survey_seconds=300).ready()
    first = yaml.safe_load(service.config.read_text())

    def figure(name):
        return service.samples(f"betastream_settings_{name}")[0][1]

    edited = first | {"target": 0.05, "campaigns": {"c": {"prior": "3,97"}}, "flags": {"min_expected_clicks": 500}}
    swap_like_a_config_map(service.config, "..1", yaml.safe_dump(edited))
    until(lambda: service.by_ad("betastream_ad_ctr_target") == {"a": 0.05}, 20)
    assert {"low_evidence", "below_target"} <= set(service.get("/v1/ads")["ads"][0]["flags"])
    assert service.ad("a")["prior"]["alpha"] == 3
    assert redis.client.hget("betastream:{0}:priors", "campaign:c").startswith(b"3.0 97.0")

    swap_like_a_config_map(service.config, "..2", yaml.safe_dump(edited | {"target": 5, "campaigns": {}}))
    until(lambda: figure("edit_refused"), 20)
    assert "the earlier settings stay: bad setting target" in service.log
    assert (service.ad("a")["target"]["ctr"], service.ad("a")["prior"]["alpha"]) == (0.05, 3)

    service.config.write_text(yaml.safe_dump(first | {"store": {"prefix": "other"}}))
    until(lambda: figure("needing_restart") == 1, 20)
    assert "the edit to store in settings.yaml needs a restart" in service.log
    assert (service.ad("a")["target"], figure("edit_refused")) == (None, 0)


def test_only_a_finished_edit_counts_and_flags_still_win(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "_LOOK_SECONDS", 0)
    path = tmp_path / "settings.yaml"
    path.write_text("target: 0.02\nprior: uniform")
    file = SettingsFile(path, {"prior": "1,99"})

    def edits_after(text):
        path.write_text(text)
        assert file.edits() == {}
        return file.edits()

    path.write_text("target: 0.0")
    assert (file.edits(), file.is_bad) == ({}, False)
    assert edits_after("target: 0.03\nprior: jeffreys\njoin: {enabled: true}") == {"target": 0.03}
    assert file.needing_restart == []
    for bad in ("", "# A comment\n\n", "target: [", "[" * 5000, "taget: 0.1", "{[a]: b}", "\0"):
        assert (edits_after(bad), file.is_bad) == ({}, True)
    path.unlink()
    assert (file.edits(), file.edits(), file.is_bad) == ({}, {}, True)
    assert (edits_after("level: 0.95"), file.is_bad) == ({"target": None}, False)
