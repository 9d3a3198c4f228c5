"""A count, duration or value that is tracked beside the CTR."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from betastream.settings.limits import MEASURE_SIZE
from betastream.settings.mapping import FieldPath
from betastream.settings.section import Section

Number = Annotated[float, Field(ge=-MEASURE_SIZE, le=MEASURE_SIZE)]


class Measure(Section):
    """One entry of the setting `measures`: which events feed it, from which field, and its prior.

    A count's exposure is what it is counted per: the ad's clicks or impressions, or the number in the field
    `exposure`. docs/measures.md describes each key.
    """

    kind: Literal["count", "duration", "value"]
    event: str
    field: FieldPath | None = None
    per: Literal["click", "impression"] | None = None
    exposure: FieldPath | None = None
    sigma: float | None = Field(None, ge=1 / MEASURE_SIZE, le=MEASURE_SIZE)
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
        if self.prior is not None:
            keys = self._prior_keys()
            too_small = any(value < 1 / MEASURE_SIZE for key, value in self.prior.items() if key != "mean")
            if set(self.prior) != set(keys) or too_small:
                raise ValueError(f"its prior takes {', '.join(keys)}; all but a mean must be above 0")
        return self

    def _prior_keys(self) -> list[str]:
        """The parameters of the conjugate prior, which is a Gamma, a Normal or a Normal-inverse-gamma."""
        if self.kind != "value":
            return ["shape", "rate"]
        if self.sigma:
            return ["mean", "sd"]
        return ["mean", "strength", "shape", "rate"]

    @property
    def counted_per(self) -> str | None:
        """For a count whose exposure is the ad's own events, "click" or "impression". For any other measure, None."""
        if self.kind != "count" or self.exposure:
            return None
        return self.per or "click"

    @property
    def stored_as(self) -> str:
        """What the stored numbers mean, which must never change under one name."""
        if self.kind != "count":
            return self.kind
        return f"count per {self.counted_per or 'stated exposure'}"


def measure_fields(measures: dict[str, Measure]) -> dict[str, str]:
    """The field that each of the measures' roles reads: "measure:NAME" for a value, "exposure:NAME" for an exposure."""
    fields = {f"measure:{name}": each.field for name, each in measures.items()}
    fields |= {f"exposure:{name}": each.exposure for name, each in measures.items()}
    return {role: path for role, path in fields.items() if path}
