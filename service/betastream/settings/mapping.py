"""Where a topic's records keep each part of an event.

A role is one such part: the ad, the campaign, the time and so on. A field says where a role's value is, as one path
such as `properties.ad_id`, or as several paths with bars between them.
"""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import yaml
from pydantic import AfterValidator, model_validator

from betastream.settings import limits
from betastream.settings.section import OneOrMore, Section
from betastream.settings.shipped import shipped

_STEPS = re.compile(r"[^.\[\]]+(\[\])?(\.[^.\[\]]+(\[\])?)*")


def alternatives(field: str) -> list[str]:
    """The paths in `a.b | c`, of which the first that has a value counts."""
    return [path.strip() for path in field.split("|")]


def _check_field(field: str) -> str:
    if not all(_STEPS.fullmatch(path) and path.count("[]") <= 1 for path in alternatives(field)):
        raise ValueError(f"{field!r} is not a path such as properties.ad_id or items[].id")
    return field


FieldPath = Annotated[str, AfterValidator(_check_field)]


def check_dimensions(names: Collection[str]) -> None:
    """Raises ValueError unless these can be the dimensions of one store's segments."""
    if len(names) > limits.DIMENSIONS:
        raise ValueError(f"segments may have {limits.DIMENSIONS} dimensions at most, not {', '.join(sorted(names))}")
    for name in names:
        if not (0 < len(name) <= limits.DIMENSION_CHARACTERS and name.isprintable()) or "=" in name:
            raise ValueError(
                f"{name!r} cannot name a dimension: that takes 1 to {limits.DIMENSION_CHARACTERS} characters, and no ="
            )


def _preset(name: str) -> dict[str, Any]:
    presets = {path.stem: path for path in shipped("config/presets").glob("*.yaml")}
    if name not in presets:
        raise ValueError(f"unknown preset {name!r}; choose from {', '.join(sorted(presets))}")
    return dict(yaml.safe_load(presets[name].read_text(encoding="utf-8")))


class Mapping(Section):
    """How one topic's records are read: the field of each role, and what its values mean. See docs/events.md."""

    preset: str | None = None
    format: Literal["json", "snowplow", "ga4", "avro", "protobuf", "json-schema"] = "json"
    ad: OneOrMore = ("ad_id",)
    campaign: FieldPath = "campaign"
    time: FieldPath = "ts"
    time_format: str = "auto"
    time_zone: ZoneInfo = ZoneInfo("UTC")
    impression_id: FieldPath = "impression_id"
    event_id: FieldPath | None = None
    type: FieldPath = "type"
    impression_types: OneOrMore = ("impression",)
    click_types: OneOrMore = ("click",)
    retraction_types: OneOrMore = ()
    every_record_is: str | None = None
    click: FieldPath = "click"
    impressions: FieldPath = "impressions"
    clicks: FieldPath = "clicks"
    drop: dict[FieldPath, OneOrMore] = {}  # noqa: RUF012 - pydantic copies defaults
    segments: dict[str, FieldPath] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _on_preset(cls, given: Any) -> Any:
        """Lays the given keys over those of the preset. A mapping that is only a name is that preset."""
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
        check_dimensions(self.segments)
        self.require_one_array(list(self.fields().values()))
        return self

    @property
    def is_all_retractions(self) -> bool:
        return (self.every_record_is or "").lower() == "retraction"

    @property
    def takes_iso_times(self) -> bool:
        return self.time_format in ("auto", "iso")

    @property
    def needs_registry(self) -> bool:
        return self.format in ("avro", "protobuf", "json-schema")

    @staticmethod
    def require_one_array(fields: list[str]) -> None:
        """Raises ValueError if the fields go through different arrays, since each item of the array is one event."""
        paths = [path for field in fields for path in alternatives(field)]
        arrays = {path.partition("[]")[0] for path in paths if "[]" in path}
        if len(arrays) > 1:
            raise ValueError("all paths with [] must go through the same array")

    def fields(self) -> dict[str, str]:
        """The field that each role reads.

        Most roles are named after their setting. The parts of the ad's id are "ad:0", "ad:1" and so on, each rule in
        `drop` is "drop:" and its field, and each dimension of `segments` is "segment:" and its name. `measure_fields`
        gives the measures' roles.
        """
        plain_roles = ("campaign", "time", "impression_id", "event_id", "type", "click", "impressions", "clicks")
        ad_parts = {f"ad:{index}": field for index, field in enumerate(self.ad)}
        plain = {role: getattr(self, role) for role in plain_roles if getattr(self, role)}
        drop_rules = {f"drop:{field}": field for field in self.drop}
        dimensions = {f"segment:{name}": field for name, field in self.segments.items()}
        return ad_parts | plain | drop_rules | dimensions
