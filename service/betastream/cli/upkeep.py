"""Commands that look into the store or change it."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from betastream.cli.options import with_settings
from betastream.runtime.errors import UserError

if TYPE_CHECKING:
    from betastream.settings import Settings
    from betastream.store.store import Store

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def _store(settings: Settings) -> Store:
    from betastream.store.connection import connect
    from betastream.store.store import Store

    return Store.existing(connect(settings), settings)


def _store_to_change(settings: Settings) -> Store:
    from betastream.store.members import refuse_upgrade_under_old_workers

    refuse_upgrade_under_old_workers(store := _store(settings))
    return store.upgraded(settings)


@click.command()
@with_settings("brokers", "topics", "start", "redis")
@click.option("--records", type=click.IntRange(1, 1000), default=5, help="Of each partition. [5]")
def check(settings: Settings, records: int) -> None:
    """Test the settings and connections, and show how the newest records would be read. Writes nothing."""
    from betastream.ingest.checking import check_all

    check_all(settings, records, click.echo)


@click.command()
@with_settings("brokers", "redis")
@click.option("--limit", type=click.IntRange(1), default=20, help="[20]")
@click.option("--fetch", is_flag=True, help="Add each record itself, which is read from Kafka.")
def rejects(settings: Settings, limit: int, fetch: bool) -> None:
    """List the latest rejected records, one JSON object a line."""
    from betastream.ingest.kafka.sampling import values_at
    from betastream.store.status import read_rejects

    entries = read_rejects(_store(settings), limit)
    if fetch:
        unsampled = [entry for entry in entries if "sample" not in entry]
        places = [(entry["topic"], entry["partition"], entry["offset"]) for entry in unsampled]
        for entry, value in zip(unsampled, values_at(settings, places), strict=True):
            entry["sample"] = None if value is None else value.decode(errors="replace")
    for entry in entries:
        click.echo(json.dumps(entry))


@click.command()
@with_settings("redis")
def history(settings: Settings) -> None:
    """List the loads, resets and removals, which a replay from Kafka does not repeat."""
    from betastream.events.times import iso
    from betastream.store.journal import entries
    from betastream.views.terminal import printable

    for entry in entries(_store(settings)).values():
        span = f" (events from {iso(entry.first_ms)} to {iso(entry.last_ms)})" if entry.last_ms else ""
        ads = f", {entry.ads:,} ads" if entry.ads else ""
        click.echo(f"{iso(entry.at_ms)} {entry.action}{ads}: {printable(entry.subject)}{span}")


def _erase_named(settings: Settings, action: str, ad_ids: tuple[str, ...]) -> None:
    from betastream.store.erasing import erase
    from betastream.store.reads import read_ads

    store = _store_to_change(settings)
    counts = read_ads(store, ad_ids)[0]
    if missing := set(ad_ids).difference(counts.ids):
        raise UserError(f"the store has no ad {min(missing)!r}; nothing was changed")
    erase(store, settings, action, counts.ids.tolist())
    for ad_id, impressions, clicks in zip(counts.ids, counts.impressions, counts.clicks, strict=True):
        click.echo(f"{action}: {ad_id!r}, which had {impressions:,.0f} impressions and {clicks:,.0f} clicks")


@click.command()
@with_settings("redis")
@click.argument("ad", nargs=-1, required=True)
def reset(settings: Settings, ad: tuple[str, ...]) -> None:
    """Set ads' counts to zero, as after a change of creative."""
    _erase_named(settings, "reset", ad)


@click.command()
@with_settings("redis")
@click.argument("ad", nargs=-1, required=True)
def remove(settings: Settings, ad: tuple[str, ...]) -> None:
    """Remove ads. One that gets another event starts again from zero."""
    _erase_named(settings, "remove", ad)


@click.command()
@with_settings("redis")
@click.option("--idle", required=True, metavar="DURATION", help="Such as 90d or 12h.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
def prune(settings: Settings, idle: str, dry_run: bool) -> None:
    """Remove the ads that have had no event for a given time."""
    from betastream.store.erasing import erase, forget_empty_campaigns, forget_empty_segments, idle_ads
    from betastream.store.waiting import forget_stray_retractions
    from betastream.views.terminal import printable

    if not (duration := re.fullmatch(r"([1-9]\d{0,8})([smhd])", idle.lower())):
        raise UserError("--idle takes a number and a unit, such as 90d, 12h or 30m")
    store = _store(settings)
    before_ms = store.now_ms() - int(duration[1]) * _UNIT_MS[duration[2]]
    ad_ids = idle_ads(store, before_ms)
    if dry_run:
        click.echo("".join(f"{printable(ad_id)}\n" for ad_id in ad_ids), nl=False)
    elif ad_ids:
        erase(_store_to_change(settings), settings, "prune", ad_ids, before_ms)
        forget_empty_campaigns(store)
    if not dry_run:
        forget_empty_segments(store)
        forget_stray_retractions(store)
    click.echo(f"{'Would remove' if dry_run else 'Removed'} {len(ad_ids):,} ads.")


@click.command()
@with_settings("brokers", "topics", "redis")
@click.option("--dry-run", is_flag=True, help="Only list the gaps.")
def resume(settings: Settings, dry_run: bool) -> None:
    """Carry on past records that left Kafka uncounted, or with a topic that was recreated."""
    from betastream.ingest import resuming

    gaps = resuming.resume(_store(settings) if dry_run else _store_to_change(settings), settings, dry_run)
    for gap in gaps:
        click.echo(f"{gap.message}; {gap.partition.source} {'would go' if dry_run else 'goes'} on from {gap.resume_at}")
    if not gaps:
        click.echo("No partition is waiting.")


@click.command()
@with_settings("redis")
@click.argument("file", type=click.Path(path_type=Path))
def export(settings: Settings, file: Path) -> None:
    """Write the whole store, offsets included, to FILE. Workers wait meanwhile."""
    from betastream.store.archive import export_store

    export_store(_store_to_change(settings), file)
    click.echo(f"Exported to {file}.")


@click.command("import")
@with_settings("redis")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--shards", type=click.IntRange(1, 256), help="By default store.shards, or as many as were exported.")
def import_(settings: Settings, file: Path, shards: int | None) -> None:
    """Build a store from an export, under a prefix that holds none."""
    from betastream.store.connection import connect
    from betastream.store.importing import import_store

    wanted = settings.store.model_copy(update={"shards": shards or settings.store.shards})
    store = import_store(connect(settings), settings.model_copy(update={"store": wanted}), file)
    click.echo(f"Imported as store {store.id}, with shards: {len(store.shards)}.")
