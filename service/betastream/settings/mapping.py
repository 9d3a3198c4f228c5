"""Where a topic's records keep each part of an event."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import yaml
from pydantic import AfterValidator, model_validator

from betastream.settings.section import OneOrMore, Section

_STEPS = re.compile(r"[^.\[\]]+(\[\])?(\.[^.\[\]]+(\[\])?)*")


def alternatives(field: str) -> list[str]:
    """The paths in `a.b | c`, of which the first that has a value counts."""
    return [path.strip() for path in field.split("|")]


def _check_field(field: str) -> str:
    if not all(_STEPS.fullmatch(path) and path.count("[]") <= 1 for path in alternatives(field)):
        raise ValueError(f"{field!r} is not a path such as properties.ad_id or items[].id")
    return field


FieldPath = Annotated[str, AfterValidator(_check_field)]


def _preset(name: str) -> dict[str, Any]:
    # A wheel carries the presets inside the package; a checkout keeps them in config/.
    folders = [Path(__file__).parents[3] / "config" / "presets", Path(str(files("betastream") / "presets"))]
    presets = {path.stem: path for folder in reversed(folders) for path in folder.glob("*.yaml")}
    if name not in presets:
        raise ValueError(f"unknown preset {name!r}; choose from {', '.join(sorted(presets))}")
    return dict(yaml.safe_load(presets[name].read_text(encoding="utf-8")))


class Mapping(Section):
    preset: str | None = None
    format: Literal["json", "avro", "protobuf", "json-schema"] = "json"
    ad: OneOrMore = ("ad_id",)
    campaign: FieldPath = "campaign"
    time: FieldPath = "ts"
    time_format: str = "auto"
    time_zone: ZoneInfo = ZoneInfo("UTC")
    impression_id: FieldPath = "impression_id"
    type: FieldPath = "type"
    impression_types: OneOrMore = ("impression",)
    click_types: OneOrMore = ("click",)
    every_record_is: str | None = None
    click: FieldPath = "click"
    impressions: FieldPath = "impressions"
    clicks: FieldPath = "clicks"
    drop: dict[FieldPath, OneOrMore] = {}  # noqa: RUF012 - pydantic copies defaults

    @model_validator(mode="before")
    @classmethod
    def _on_preset(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"preset": given}
        if isinstance(given, dict) and given.get("preset"):
            return _preset(str(given["preset"])) | given
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.ad:
            raise ValueError("ad must name at least one field")
        for field in self.ad:
            _check_field(field)
        if self.time_format not in ("auto", "iso", "s", "ms", "us", "ns") and "%" not in self.time_format:
            raise ValueError("time_format must be auto, iso, s, ms, us, ns or a pattern such as %d/%m/%Y %H:%M")
        self.require_one_array(list(self.fields().values()))
        return self

    @staticmethod
    def require_one_array(fields: list[str]) -> None:
        paths = [path for field in fields for path in alternatives(field)]
        if len({path.partition("[]")[0] for path in paths if "[]" in path}) > 1:
            raise ValueError("all paths with [] must go through the same array")

    def fields(self) -> dict[str, str]:
        """The field that each role reads."""
        plain = ("campaign", "time", "impression_id", "type", "click", "impressions", "clicks")
        return (
            {f"ad:{index}": field for index, field in enumerate(self.ad)}
            | {role: getattr(self, role) for role in plain}
            | {f"drop:{field}": field for field in self.drop}
        )
