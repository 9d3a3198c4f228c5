"""A count, duration or value that is tracked beside the CTR."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from betastream.settings.mapping import FieldPath
from betastream.settings.section import Section

Number = Annotated[float, Field(ge=-1e15, le=1e15)]


class Measure(Section):
    kind: Literal["count", "duration", "value"]
    event: str
    field: FieldPath | None = None
    per: Literal["click", "impression"] | None = None
    exposure: FieldPath | None = None
    sigma: float | None = Field(None, ge=1e-15, le=1e15)
    prior: dict[str, Number] | None = None
    threshold: Number | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind != "count" and (self.per or self.exposure or not self.field):
            raise ValueError(f"a {self.kind} needs a field, and takes neither per nor exposure")
        if self.per and self.exposure:
            raise ValueError("give per or exposure, not both")
        if self.sigma and self.kind != "value":
            raise ValueError("only a value takes sigma")
        keys = ["shape", "rate"]
        if self.kind == "value":
            keys = ["mean", "sd"] if self.sigma else ["mean", "strength", *keys]
        if self.prior is not None and (
            set(self.prior) != set(keys) or any(self.prior[key] < 1e-15 for key in keys if key != "mean")
        ):
            raise ValueError(f"its prior takes {', '.join(keys)}; all but a mean must be above 0")
        return self

    @property
    def counted_per(self) -> str | None:
        """The ad's own events that are this count's exposure, if they are."""
        return (self.per or "click") if self.kind == "count" and not self.exposure else None

    @property
    def stored_as(self) -> str:
        """What the stored numbers mean, which must never change under one name."""
        return f"count per {self.counted_per or 'stated exposure'}" if self.kind == "count" else self.kind


def measure_fields(measures: dict[str, Measure]) -> dict[str, str]:
    """The field that each of their roles reads."""
    fields = {f"measure:{name}": each.field for name, each in measures.items()}
    fields |= {f"exposure:{name}": each.exposure for name, each in measures.items()}
    return {role: path for role, path in fields.items() if path}
