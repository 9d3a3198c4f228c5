"""Flags over `BETASTREAM_*` variables over a YAML file."""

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
    variables = {name[len(PREFIX) :].lower(): value for name, value in os.environ.items() if name.startswith(PREFIX)}
    named = variables.pop("config", "")
    path = config or (Path(named) if named else None)
    layered = _from_file(path) if path else {}
    for name, value in variables.items():
        if value:
            _overlay(
                layered,
                _nest(name.split("__"), _parse(value, PREFIX + name.upper()) if _is_yaml(name, value) else value),
            )
    _overlay(layered, {name: value for name, value in flags.items() if value not in (None, ())})
    return validated(Settings, layered)


def validated(section: type[S], given: dict[str, Any]) -> S:
    try:
        return section.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UserError(
            f"bad setting{' ' if where else ''}{where}: {first['msg'].removeprefix('Value error, ')}"
        ) from None


def _is_yaml(name: str, value: str) -> bool:
    return value[0] in "[{" and not name.endswith(("password", "token", "brokers"))


def _from_file(path: Path) -> dict[str, Any]:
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
    except yaml.YAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "not text")
        raise UserError(f"{origin}{f', line {mark.line + 1}' if mark else ''}: invalid YAML: {problem}") from None


def _nest(keys: list[str], value: Any) -> Any:
    return {keys[0]: _nest(keys[1:], value)} if keys else value


def _overlay(lower: dict[str, Any], upper: dict[str, Any]) -> None:
    for key, value in upper.items():
        if isinstance(value, dict) and isinstance(lower.get(key), dict) and key != "prior":
            _overlay(lower[key], value)
        else:
            # Moved to the end: of `x` and `x_file`, the later one counts.
            lower.pop(key, None)
            lower[key] = value
