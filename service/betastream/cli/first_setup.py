"""`init`: a folder with all that a first installation needs."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from betastream.cli.options import with_settings
from betastream.runtime.errors import UserError

if TYPE_CHECKING:
    from betastream.settings import Settings

_SETTINGS = "betastream.yaml"
_PROMETHEUS = "prometheus.yaml"
_COPIED = {
    "rules": "deploy/prometheus/rules",
    "alertmanager.yaml": "deploy/alertmanager.yaml",
    "alertmanager.tmpl": "deploy/alertmanager.tmpl",
    "dashboards": "deploy/grafana/dashboards",
}


@click.command()
@with_settings("brokers", "topics", "redis")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(settings: Settings, folder: Path) -> None:
    """Write settings that fit the topics' records into DIR, with alert rules, templates and dashboards."""
    from betastream.events.propose.proposal import as_yaml
    from betastream.events.reasons import SchemaUnavailable
    from betastream.ingest.checking import as_read, newest_records, proposed, require_events
    from betastream.ingest.findings import findings
    from betastream.ingest.kafka.admin import KafkaAdmin
    from betastream.ingest.kafka.client import try_connecting
    from betastream.ingest.kafka.records import KafkaUnavailable
    from betastream.settings import Mapping

    if existing := [name for name in (_SETTINGS, _PROMETHEUS, *_COPIED) if (folder / name).exists()]:
        raise UserError(f"{folder} already has {', '.join(existing)}, and nothing is overwritten; name a new folder")
    try_connecting(settings, store=None)
    try:
        newest = newest_records(settings, KafkaAdmin(settings))
        proposals = proposed(settings, newest)
        mappings = {topic: Mapping(**proposal.keys) for topic, proposal in proposals.items()}
        settings = settings.model_copy(update={"mappings": mappings})
        samples = as_read(settings, newest, shards=settings.store.shards or 1)
    except (KafkaUnavailable, SchemaUnavailable) as error:
        raise UserError(str(error)) from None
    try:
        _write(folder, settings, as_yaml(proposals))
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None

    click.echo(f"Wrote {folder / _SETTINGS}, and beside it the files for Prometheus, Alertmanager and Grafana.\n")
    click.echo(as_yaml(proposals) + "\n")
    for topic, sample in samples.items():
        counted = sample.events[sample.events.reason == 0]
        click.echo(
            f"The newest {len(sample.messages):,} records of {topic} hold {counted.impressions.sum():,.0f} impressions "
            f"and {counted.clicks.sum():,.0f} clicks, with any copies."
        )
    for warning in findings(samples, settings):
        click.echo(f"Warning: {warning}.")
    if settings.token:
        click.echo(f"Prometheus needs the token: add authorization.credentials_file to {folder / _PROMETHEUS}.")
    require_events(samples)
    click.echo(f"Start counting with: betastream run --config {shlex.quote(str(folder / _SETTINGS))}")


def _write(folder: Path, settings: Settings, mappings: str) -> None:
    import yaml

    from betastream.settings.shipped import shipped

    folder.mkdir(parents=True, exist_ok=True)
    # The settings may hold passwords.
    (folder / _SETTINGS).touch(mode=0o600)
    stated = yaml.safe_dump(_stated(settings), sort_keys=False, allow_unicode=True)
    (folder / _SETTINGS).write_text(f"{stated}\n{mappings}\n", encoding="utf-8")
    for name, path in _COPIED.items():
        copy: Any = shutil.copytree if shipped(path).is_dir() else shutil.copyfile
        copy(shipped(path), folder / name)

    prometheus = yaml.safe_load(shipped("deploy/prometheus/prometheus.yaml").read_bytes())
    address = f"127.0.0.1:{settings.port}"
    prometheus["global"]["external_labels"]["ads_page_url"] = f"http://{address}"
    prometheus["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": ["127.0.0.1:9093"]}]}]
    prometheus["scrape_configs"] = [{"job_name": "betastream", "static_configs": [{"targets": [address]}]}]
    (folder / _PROMETHEUS).write_text(yaml.safe_dump(prometheus, sort_keys=False), encoding="utf-8")


def _stated(settings: Settings) -> dict[str, Any]:
    """What the file of settings and the flags said, apart from mappings. Secrets in the environment stay there."""
    from betastream.settings.sources import config_path, from_file

    flags = click.get_current_context().params
    path = config_path(flags["config"])
    stated = {key: value for key, value in (from_file(path) if path else {}).items() if key != "mappings"}
    stated |= {"brokers": list(settings.brokers), "topics": list(settings.topics)}
    if flags["redis"]:
        stated.pop("redis_file", None)
        stated["redis"] = flags["redis"]
    return stated
