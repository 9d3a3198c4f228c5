"""The workers and replicas that use a store, as each reports itself every second or so."""

from typing import Literal

import msgspec

from betastream.runtime.errors import UserError
from betastream.settings.agreement import Fingerprints
from betastream.store import scripts
from betastream.store.store import Store

Role = Literal["workers", "replicas"]

_SILENT_MS = 15_000
_FORGOTTEN_MS = 600_000


class MemberReport(msgspec.Struct):
    """A replica fills in only its settings."""

    at_ms: float = 0
    settings: Fingerprints = {}
    topics: tuple[str, ...] = ()
    problem: str | None = None
    redis_errors: int = 0
    unread_lost: int = 0
    """Records that are gone from Kafka and that nobody has accepted as lost yet."""
    halted_partitions: int = 0
    is_stuck: bool = False


def _all_members(store: Store, role: Role) -> dict[str, MemberReport]:
    return {name: msgspec.json.decode(each, type=MemberReport) for name, each in store.read(store.home, role).items()}


def live_members(store: Store, role: Role, now_ms: float) -> dict[str, MemberReport]:
    """Those heard from in the last 15 seconds, by name."""
    return {name: each for name, each in _all_members(store, role).items() if now_ms - each.at_ms < _SILENT_MS}


def refuse_upgrade_under_old_workers(store: Store | None) -> None:
    """For commands other than a worker. Migrating would stop the stream, which nobody expects of an export."""
    if store and store.read(store.home, "meta")["format"] == "1" and live_members(store, "workers", store.now_ms()):
        raise UserError(
            "workers of release 0.1.0 still use this store; upgrade them first, or use that release's command"
        )


def report_member(store: Store, role: Role, name: str, report: MemberReport) -> None:
    """Also clears away the reports of processes that died long ago."""
    now_ms = store.now_ms()
    for other, each in _all_members(store, role).items():
        if now_ms - each.at_ms > _FORGOTTEN_MS:
            sign_off(store, role, other)
    packed = msgspec.json.encode(msgspec.structs.replace(report, at_ms=now_ms))
    scripts.REPORT.run(store.client, store.home, role, name, packed)


def sign_off(store: Store, role: Role, name: str) -> None:
    """Called by a process that is stopping, so that it is not missed for a while."""
    store.client.hdel(store.home.key(role), name)
