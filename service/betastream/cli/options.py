"""The flags that stand for settings."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

_CONFIG = click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="YAML file of settings.")
_FLAGS = {
    "brokers": click.option("--brokers", metavar="HOST:PORT", help="Kafka, comma-separated. [127.0.0.1:9092]"),
    "topics": click.option("--topic", "topics", metavar="NAME", multiple=True, help="Repeatable. [ad-events]"),
    "start": click.option("--start", metavar="earliest|latest|TIME", help="Where a new topic begins. [earliest]"),
    "redis": click.option("--redis", metavar="URL", help="[redis://127.0.0.1:6379/0]"),
    "host": click.option("--host", help="Address to listen on. [127.0.0.1]"),
    "port": click.option("--port", metavar="N", help="Port to listen on. [8000]"),
    "prior": click.option("--prior", metavar="learned|uniform|jeffreys|A,B", help="[learned]"),
    "drift": click.option("--drift", metavar="learned|none|Q,R,C", help="How much CTRs move. [learned]"),
    "target": click.option("--target", metavar="CTR", help="A CTR to judge ads against, such as 0.02."),
}


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Gives a command --config and the named flags (all, if none is named), and passes it the Settings.

    A command that follows edits gets their SettingsFile with `click.pass_obj`.
    """
    names = names or tuple(_FLAGS)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def configured(config: Path | None, **arguments: Any) -> None:
            from betastream.runtime import logs
            from betastream.settings.reloading import SettingsFile

            file = SettingsFile(config, flags={name: arguments.pop(name) for name in names})
            click.get_current_context().obj = file
            settings = file.at_start
            logs.configure(settings.log.level, settings.log.format)
            command(settings, **arguments)

        decorated: Command = configured
        for name in reversed(names):
            decorated = _FLAGS[name](decorated)
        return _CONFIG(decorated)

    return decorate
