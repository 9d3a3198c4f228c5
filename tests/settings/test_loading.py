import pytest

from betastream.runtime.errors import UserError
from betastream.settings import Settings, load_settings
from tests.servers.process import ROOT


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "settings.yaml").write_text(text)
        return load_settings(tmp_path / "settings.yaml", **flags)

    return load


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    monkeypatch.setenv("BETASTREAM_PORT", "2")
    monkeypatch.setenv("BETASTREAM_TOPICS", "a, b")
    monkeypatch.setenv("BETASTREAM_STORE__PREFIX", "p")
    settings = load("port: 1\ntopics: [x]\nhost: localhost\nstore: {prefix: q, shards: 4}", port="3", topics=())
    assert (settings.port, settings.topics, settings.host) == (3, ("a", "b"), "localhost")
    assert (settings.store.prefix, settings.store.shards) == ("p", 4)


@pytest.mark.parametrize("prior", ["2,6", "[2, 6]", "{alpha: 2, beta: 6}", "{mean: 0.25, strength: 8}"])
def test_ways_to_state_a_prior(load, prior):
    assert load(f"prior: {prior}").prior == (2, 6)


def test_ids_in_the_file_stay_as_typed(load):
    assert list(load("ads: {007: {target: 0.1}, no: {target: 0.1}, 1e3: {target: 0.1}}").ads) == ["007", "no", "1e3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topic: x", "unknown key 'topic' \\(did you mean 'topics'"),
        ("store: {shard: 2}", "store: unknown key 'shard'"),
        ("port: many", "bad setting port"),
        ("prior: 0,1", "bad setting prior"),
        ("prior: nan,1", "bad setting prior"),
        ("start: yesterday", "bad setting start: it must be earliest, latest, or a time"),
        ("brokers: kafka", "HOST:PORT"),
        ("port: 1\nport: 2", "a key appears twice"),
        ("a: [", "invalid YAML"),
        ("- 1", "key: value"),
        ("token_file: /no/such/file", "token_file: cannot read"),
        ("kafka: {username: u}", "username has no use while sasl_mechanism is not set"),
        ("kafka: {sasl_mechanism: OAUTHBEARER, username: u, password: p}", "OAUTHBEARER needs token_url"),
        ("kafka: {sasl_mechanism: AWS_MSK_IAM}", "needs aws_region"),
    ],
)
def test_a_bad_setting_is_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("BETASTREAM_PROT", "1")
    with pytest.raises(UserError, match="unknown key 'prot'"):
        load_settings()


def test_the_commented_configuration_shows_every_setting_at_its_default():
    path = ROOT / "config" / "betastream.yaml"
    assert load_settings(path) == Settings()

    def names(model):
        for name, value in model:
            yield name
            if hasattr(type(value), "model_fields"):
                yield from names(value)

    assert [name for name in names(Settings()) if f"{name}:" not in path.read_text()] == []
