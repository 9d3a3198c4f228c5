"""Reaching Redis: one server, a cluster, or a primary named by Sentinel."""

import re
from typing import Any, cast
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from betastream.runtime.errors import UserError
from betastream.runtime.tls import EXCLUDED_CHECKS, tls_context
from betastream.settings import Settings

REDIS_ERRORS = (redis.RedisError, RedisClusterException)
_TIMEOUT_SECONDS = 4
# Hosts with their ports, and then a database, a Sentinel's name for the primary or the path of a socket.
_ADDRESS = re.compile(r"(([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?,?)*+(/[\w./-]*)?")


class _Primary(redis.Redis):
    """A managed Redis fails over by pointing its endpoint at another server, while open connections stay put."""

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        """Once the server proves to be a replica, every connection is made anew, also those that only read."""
        try:
            return super().execute_command(*arguments, **options)  # type: ignore[no-untyped-call]
        except redis.ReadOnlyError:
            self.connection_pool.update_active_connections_for_reconnect()
            self.connection_pool.disconnect(inuse_connections=False)
            raise


def connect(settings: Settings) -> redis.Redis:
    """A client that never resends a command: whoever writes decides what a lost reply means.

    Raises UserError if Redis cannot be reached or is too old.
    """
    url, store = settings.redis.get_secret_value(), settings.store
    url = url if "://" in url else f"redis://{url}"
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": _TIMEOUT_SECONDS,
        "retry": Retry(NoBackoff(), 0),
    }
    if (store.ca_file or store.cert_file) and not url.startswith("rediss"):
        raise UserError("store.ca_file and cert_file are for TLS, so the address of Redis must start with rediss")
    if url.startswith("rediss"):
        # The library would read the files at each connection, and say little if they are wrong.
        tls_context("store", store.ca_file, store.cert_file, store.key_file)
        options |= {"ssl_ca_certs": store.ca_file, "ssl_certfile": store.cert_file, "ssl_keyfile": store.key_file}
        options["ssl_exclude_verify_flags"] = [EXCLUDED_CHECKS]
    login = {"username": store.username, "password": store.password and store.password.get_secret_value()}
    try:
        if urlsplit(url).scheme.endswith("+sentinel"):
            client = _through_sentinel(url, settings, options, login)
        else:
            client = _Primary.from_url(url, **options, **login)
        server = client.info("server")
        if int(str(server["redis_version"]).split(".")[0]) < 7:
            raise UserError(f"Redis at {address(settings)} is version {server['redis_version']}; 7 or later is needed")
        if client.info("cluster").get("cluster_enabled"):
            # The nodes may all come back at new addresses, so the configured one must not be forgotten.
            cluster = redis.RedisCluster.from_url(url, dynamic_startup_nodes=False, **options, **login)
            return cast(redis.Redis, cluster)
    except (ValueError, TypeError):
        # The library's message can quote part of a password that was not percent-encoded.
        raise UserError("bad setting redis: expected redis://[USER:PASSWORD@]HOST:PORT/DB, percent-encoded") from None
    except REDIS_ERRORS as error:
        is_silent = isinstance(error, redis.TimeoutError) or "reset by peer" in str(error)
        advice = "; if it is up, check whether its address needs redis:// or rediss://" if is_silent else ""
        raise UserError(f"cannot use Redis at {address(settings)}: {error}{advice}") from None
    return client


def _through_sentinel(url: str, settings: Settings, options: dict[str, Any], login: dict[str, Any]) -> redis.Redis:
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    name, _, database = parts.path.strip("/").partition("/")
    options = options | {"ssl": parts.scheme.startswith("rediss")}
    login = login | {key: unquote(value) for key in ("username", "password") if (value := getattr(parts, key))}
    secret = settings.store.sentinel_password
    sentinels = redis.Sentinel(
        [(host.hostname or "", host.port or 26379) for host in hosts],
        sentinel_kwargs=options | {"password": secret and secret.get_secret_value()},
    )
    return cast(redis.Redis, sentinels.master_for(name, db=int(database or 0), **options, **login))


def address(settings: Settings) -> str:
    """Where Redis is, without credentials."""
    # A password may stand before the host or in the query, and may hold a ? or an @ that should have been encoded.
    without_query, _, query = settings.redis.get_secret_value().split("://", 1)[-1].partition("?")
    where = without_query.rpartition("@")[2]
    return where if _ADDRESS.fullmatch(where) and "@" not in query else "the configured address"


def refuse_eviction(client: redis.Redis) -> None:
    """Raises UserError if Redis may drop keys when it is full, which could part counts from their offsets."""
    if isinstance(client, redis.RedisCluster):
        memories = [client.get_redis_connection(node).info("memory") for node in client.get_primaries()]
    else:
        memories = [client.info("memory")]
    for memory in memories:
        # volatile-* policies only take keys with an expiry, and no state has one.
        if (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
            raise UserError(f"Redis has maxmemory-policy {policy}, which can drop counts; set it to noeviction")
