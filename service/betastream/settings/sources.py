"""Where settings come from. A flag wins over a `BETASTREAM_*` variable, which wins over the YAML file."""

import os
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from betastream.runtime.errors import UserError
from betastream.settings.schema import Settings

PREFIX = "BETASTREAM_"
S = TypeVar("S", bound=BaseModel)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """The settings from the file, the environment and the command's flags. Raises UserError if one is bad.

    Empty variables are ignored, and so are flags that are None or ().
    """
    variables = {
        name.removeprefix(PREFIX).lower(): text for name, text in os.environ.items() if name.startswith(PREFIX)
    }
    variables.pop("config", None)
    config = config_path(config)
    layered = from_file(config) if config else {}
    for name, text in variables.items():
        if not text:
            continue
        value = _parse(text, origin=PREFIX + name.upper()) if _is_yaml(name, text) else text
        # Two underscores step into a section, so BETASTREAM_STORE__PREFIX is store.prefix.
        _overlay(layered, _nest(name.split("__"), value))
    given_flags = {name: value for name, value in flags.items() if value not in (None, ())}
    _overlay(layered, given_flags)
    return validated(Settings, layered)


def config_path(given: Path | None) -> Path | None:
    """The file of settings: the one that was given, or else the one that BETASTREAM_CONFIG names."""
    named = os.environ.get(f"{PREFIX}CONFIG")
    return given or (Path(named) if named else None)


def validated(section: type[S], given: dict[str, Any]) -> S:
    """Builds a group of settings from plain values. Raises UserError, which names the first bad setting."""
    try:
        return section.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        subject = f"bad setting {where}" if where else "bad setting"
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "zoneinfo_str":
            problem += "; name one such as UTC or Europe/Berlin"
        raise UserError(f"{subject}: {problem}") from None


def _is_yaml(name: str, value: str) -> bool:
    """Whether a variable holds a list or a block. A secret or an IPv6 address may start with a bracket too."""
    return value[0] in "[{" and not name.endswith(("password", "token", "brokers"))


def from_file(path: Path) -> dict[str, Any]:
    """The settings that a file states, with every value as text. Raises UserError."""
    try:
        content = _parse(path.read_bytes(), str(path)) or {}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of `key: value`")
    return content


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that the ids 007 and `no` survive. A null means the default."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs = super().construct_mapping(node, deep)
        if len(pairs) < len(node.value):
            raise yaml.MarkedYAMLError(
                problem="a key appears twice in the block that starts here", problem_mark=node.start_mark
            )
        return {key: value for key, value in pairs.items() if value not in ("", "~", "null")}


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # The library's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "not text")
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        raise UserError(f"{where}: invalid YAML: {problem}") from None


def _nest(keys: list[str], value: Any) -> Any:
    """Turns the keys a and b into {a: {b: value}}."""
    return {keys[0]: _nest(keys[1:], value)} if keys else value


def _overlay(lower: dict[str, Any], upper: dict[str, Any]) -> None:
    """Merges `upper` into `lower`, in place. A prior or a drift is replaced whole, as its keys go together."""
    for key, value in upper.items():
        if isinstance(value, dict) and isinstance(lower.get(key), dict) and key not in ("prior", "drift"):
            _overlay(lower[key], value)
        else:
            # The key is moved to the end because, of `x` and `x_file`, the later one counts.
            lower.pop(key, None)
            lower[key] = value
