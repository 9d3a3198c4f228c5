import base64
import os
import ssl
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    NewPartitions,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from betastream.events.decode.registry import RegistryParser
from betastream.events.reasons import SchemaUnavailable
from betastream.ingest.kafka import login_tokens
from betastream.ingest.kafka.client import try_connecting
from betastream.ingest.kafka.login_tokens import LoginTokens
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store.connection import connect
from tests.servers.identity_provider import IdentityProvider
from tests.servers.kafka import SMALL_JVM, Kafka
from tests.servers.process import free_port, program, until
from tests.servers.product import command
from tests.servers.redis_server import RedisServer
from tests.servers.registry import Registry
from tests.support import await_tally, tally, traffic

SECRET = "hunter2-hunter2-hunter2"
EVENTS = traffic(200)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A certificate authority without the key usage extension, as private ones often are, and two certificates."""
    folder = tmp_path_factory.mktemp("keys")
    new = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    signed += ["-addext", "subjectAltName=IP:127.0.0.1"]
    for name, more in (("ca", []), ("server", signed), ("reader", signed)):
        names = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([*new, *names, *more], cwd=folder, check=True, capture_output=True)
    (folder / "server.pem").write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
    return folder


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider(SECRET) as provider:
        yield provider


@pytest.fixture(scope="module")
def secured(tmp_path_factory, keys, provider):
    """Here the user `reader` may only read topics that start with ads, in groups that start with betastream-."""
    module = "org.apache.kafka.common.security"
    plain = f'{module}.plain.PlainLoginModule required user_reader="{SECRET}";'
    scram = f"{module}.scram.ScramLoginModule required;"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.crt",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": plain,
        "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    (keys / "jwks.json").write_text(provider.public_keys)
    jwks = (keys / "jwks.json").as_uri()
    oidc = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "oauthbearer.sasl.jaas.config": f"{module}.oauthbearer.OAuthBearerLoginModule required;",
        "oauthbearer.sasl.server.callback.handler.class": f"{module}.oauthbearer.OAuthBearerValidatorCallbackHandler",
        "oauthbearer.connections.max.reauth.ms": 60_000,
    }
    properties |= {
        "sasl.oauthbearer.jwks.endpoint.url": jwks,
        # This release's default validator checks neither the signature nor the audience.
        "sasl.oauthbearer.jwt.validator.class": f"{module}.oauthbearer.BrokerJwtValidator",
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    properties |= {f"listener.name.oidc.{name}": value for name, value in oidc.items()}
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "OIDC": "SASL_SSL"}
    jvm = [*SMALL_JVM, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={jwks}"]
    with Kafka(tmp_path_factory.mktemp("secured"), listeners=listeners, properties=properties, jvm=jvm) as kafka:
        kafka.send(kafka.create_topic(2, "ads"), EVENTS)
        rights = [(ResourceType.TOPIC, "ads", ResourcePatternType.PREFIXED)]
        rights += [(ResourceType.GROUP, "betastream-", ResourcePatternType.PREFIXED)]
        bindings = [
            AclBinding(*each, "User:reader", "*", AclOperation.READ, AclPermissionType.ALLOW) for each in rights
        ]
        for future in kafka.admin.create_acls(bindings).values():
            future.result()
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            login = UserScramCredentialUpsertion("reader", ScramCredentialInfo(mechanism, 4096), SECRET.encode())
            kafka.admin.alter_user_scram_credentials([login])["reader"].result()
        yield kafka


def test_kafka_with_tls_certificates_or_passwords_and_only_read_rights(secured, keys, redis, start, tmp_path):
    (tmp_path / "password").write_text(SECRET + "\n")
    login = {"username": "reader", "password_file": str(tmp_path / "password")}
    ways = [("TLS", {}), ("MUTUAL", {"cert_file": str(keys / "reader.crt"), "key_file": str(keys / "reader.key")})]
    ways += [("LOGIN", login | {"sasl_mechanism": each}) for each in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")]
    for number, (listener, kafka) in enumerate(ways):
        store, kafka = {"prefix": f"way-{number}"}, kafka | {"ca_file": str(keys / "ca.crt")}
        worker = start(
            "ingest",
            brokers=secured.addresses[listener],
            topics=["ads"],
            kafka=kafka,
            store=store,
            log={"level": "debug"},
        )
        await_tally(redis.url, tally(EVENTS), store=store)
        assert "ad-" in worker.command("check").stdout and SECRET not in worker.log
        worker.kill()


@pytest.mark.parametrize(("trusts", "cause"), [(True, "Authentication failed"), (False, "certificate verify failed")])
def test_a_wrong_password_or_an_unknown_authority_is_named(secured, keys, redis, trusts, cause):
    kafka = {"TLS": "true", "SASL_MECHANISM": "PLAIN", "USERNAME": "reader", "PASSWORD": SECRET + "!"}
    kafka |= {"CA_FILE": str(keys / "ca.crt")} if trusts else {}
    arguments = ("ingest", "--brokers", secured.addresses["LOGIN"], "--topic", "ads", "--redis", redis.url)
    refused = command(*arguments, env={f"BETASTREAM_KAFKA__{name}": value for name, value in kafka.items()})
    assert refused.returncode == 1 and cause in refused.stderr and SECRET not in refused.stderr


def test_oidc_tokens_are_renewed_and_a_refusal_is_named(secured, keys, provider, redis, start):
    secured.send(topic := secured.create_topic(2, "ads-by-token"), EVENTS)
    kafka = {"sasl_mechanism": "OAUTHBEARER", "token_url": provider.url, "username": "reader", "password": SECRET}
    kafka |= {"scope": "kafka", "sasl_extensions": {"logicalCluster": "lkc-1"}, "ca_file": str(keys / "ca.crt")}
    worker = start("ingest", brokers=secured.addresses["OIDC"], topics=[topic], kafka=kafka, log={"level": "debug"})
    await_tally(redis.url, tally(EVENTS))
    # By then the broker has closed the connections of the first tokens.
    until(lambda: len(provider.tokens) >= 5)
    secured.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    secured.await_partitions(topic, 3)
    secured.send(topic, EVENTS)
    await_tally(redis.url, tally(EVENTS * 2))

    def refusal(**changed):
        env = {f"BETASTREAM_KAFKA__{name.upper()}": value for name, value in changed.items()}
        refused = command("check", "--config", worker.config, env=env)
        assert refused.returncode == 1
        return refused.stderr

    causes = [refusal(password=SECRET + "!"), refusal(scope="other"), refusal(group="forbidden")]
    assert "HTTP 401, invalid_client" in causes[0] and "invalid_token" in causes[1] and "group forbidden" in causes[2]
    assert not any(secret in text for secret in (SECRET, *provider.tokens) for text in (worker.log, *causes))


def test_a_token_that_the_broker_refuses_is_not_kept(secured, keys, provider, monkeypatch):
    kafka = {"sasl_mechanism": "OAUTHBEARER", "token_url": provider.url, "username": "reader", "password": SECRET}
    settings = Settings(brokers=secured.addresses["OIDC"], kafka=kafka | {"scope": "kafka", "ca_file": keys / "ca.crt"})
    monkeypatch.setattr(login_tokens, "_LEAST_USE_SECONDS", 0)
    with monkeypatch.context() as broken, pytest.raises(UserError, match=r"token is refused.*invalid_token"):
        broken.setattr(provider, "grant", lambda *_: {"access_token": "a.b.c", "expires_in": 3600})
        try_connecting(settings, store=None)
    assert try_connecting(settings, store=None) == {}


@pytest.mark.parametrize(("listener", "uses_tls"), [("TLS", False), ("LOGIN", True)])
def test_a_missing_setting_for_tls_or_a_login_is_suggested(secured, keys, listener, uses_tls):
    settings = Settings(brokers=secured.addresses[listener], kafka={"ca_file": keys / "ca.crt"} if uses_tls else {})
    with pytest.raises(UserError, match=r"check kafka.tls and kafka.sasl_mechanism"):
        try_connecting(settings, store=None)


def test_tls_files_that_redis_cannot_use_are_named(keys, redis):
    encrypt = ["pkey", "-in", "reader.key", "-aes128", "-passout", "pass:secret", "-out", "encrypted.key"]
    subprocess.run([program("openssl"), *encrypt], cwd=keys, check=True)
    store = {"cert_file": keys / "reader.crt", "key_file": keys / "encrypted.key"}
    with pytest.raises(UserError, match="must start with rediss"):
        connect(Settings(redis=redis.url, store=store))
    with pytest.raises(UserError, match="key unencrypted"):
        connect(Settings(redis=redis.url.replace("redis", "rediss"), store=store))


def test_amazon_msk_gets_a_token_that_is_signed_for_its_region(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    kafka = Settings(kafka={"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}).kafka
    with pytest.raises(KafkaUnavailable, match="no AWS credentials"):
        LoginTokens(kafka).current()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    signed = parse_qs(urlsplit(base64.urlsafe_b64decode(LoginTokens(kafka).current().text + "==").decode()).query)
    assert (
        signed["Action"] == ["kafka-cluster:Connect"] and "/eu-west-1/kafka-cluster/" in signed["X-Amz-Credential"][0]
    )
    assert kafka.security_protocol == "SASL_SSL"


WITH_STRICT_TLS = """
import ssl
from betastream.cli import main
from betastream.ingest.kafka import client
real = client.tls_context
def strict(*files):
    context = real(*files)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
client.tls_context = strict
main()
"""


@pytest.mark.parametrize("subcommand", ["check", "ingest"])
def test_what_only_the_workers_own_client_refuses_is_named(secured, keys, redis, subcommand):
    arguments = (subcommand, "--brokers", secured.addresses["TLS"], "--topic", "ads", "--redis", redis.url)
    env = {"BETASTREAM_KAFKA__CA_FILE": str(keys / "ca.crt")}
    refused = command(*arguments, env=env, program=[sys.executable, "-c", WITH_STRICT_TLS])
    assert refused.returncode == 1 and "CA cert does not include key usage extension" in refused.stderr


def test_redis_with_tls_as_a_user_with_few_rights(kafka, topic, keys, launch, start, tmp_path):
    port = free_port()
    tls = {
        "port": port,
        "cert-file": keys / "server.crt",
        "key-file": keys / "server.key",
        "ca-cert-file": keys / "ca.crt",
    }
    redis = launch(
        lambda folder: RedisServer(folder, *(part for name, value in tls.items() for part in (f"--tls-{name}", value)))
    )
    rights = f"on >{SECRET} ~betastream:* +@all -@admin -@dangerous -config -function -keys +info"
    redis.client.execute_command("ACL SETUSER", "ads", *rights.split())
    store = {
        "ca_file": str(keys / "ca.crt"),
        "cert_file": str(keys / "reader.crt"),
        "key_file": str(keys / "reader.key"),
    }
    kafka.send(topic, [*EVENTS, {"ad_id": "joined", "click": 1, "impression_id": 1}])
    service = start(redis=f"rediss://ads:{SECRET}@127.0.0.1:{port}/0", store=store).ready()
    until(lambda: service.get("/v1/ads")["total"] == len(tally(EVENTS)) + 1)
    assert (
        service.command("export", tmp_path / "store.gz").returncode
        == service.command("remove", "joined").returncode
        == 0
    )
    assert redis.client.acl_log() == []
    redis.client.execute_command("ACL SETUSER", "ads", "resetpass", ">other")
    redis.client.client_kill_filter(user="ads")
    assert SECRET not in service.unready("Redis") + service.log + service.command("check").stderr


def test_who_may_ask(redis, start):
    refused = command("serve", "--redis", redis.url, "--host", "0.0.0.0", "--port", free_port())
    assert refused.returncode == 1 and "needs a token" in refused.stderr
    service = start(token=SECRET).ready()
    for path in ("/v1/summary", "/metrics", "/openapi.json", "/router", "/table", "/page/%2e%2e/v1/summary"):
        for offered in ("", "Bearer wrong", SECRET):
            assert service.http.get(path, headers={"Authorization": offered}).status_code in (401, 404)
    service.http.headers["Authorization"] = f"Bearer {SECRET}"
    assert [service.http.get(path).status_code for path in ("/metrics", "/router", "/table")] == [200, 404, 404]
    assert service.http.get("/v1/summary", headers={"Host": "ads.example"}).status_code == 403
    own = psutil.Process(service.process.pid)
    sockets = [
        each for process in [own, *own.children(True)] for each in process.net_connections() if each.status == "LISTEN"
    ]
    assert [tuple(each.laddr) for each in sockets] == [("127.0.0.1", service.port)]


def test_a_registry_with_tls_is_read_or_its_failure_is_named(keys):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "server.pem")
    registry = Registry()
    registry.socket = context.wrap_socket(registry.socket, server_side=True)
    registry.schemas.append({"schema": '"string"'})
    url = registry.url.replace("http", "https")
    record = b"\0\0\0\0\1\4ok"
    with registry:
        assert (
            RegistryParser("avro", Settings(registry={"url": url, "ca_file": keys / "ca.crt"}).registry)(record) == "ok"
        )
        with pytest.raises(SchemaUnavailable, match="certificate verify failed"):
            RegistryParser("avro", Settings(registry={"url": url}).registry)(record)
