"""What all groups of settings share."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _wrap(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


CommaList = Annotated[tuple[str, ...], BeforeValidator(_split)]
OneOrMore = Annotated[tuple[str, ...], BeforeValidator(_wrap)]
Rate = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    """The base of every group of settings. It refuses unknown keys, and reads a secret `x` from the file `x_file`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {}
        for key, value in given.items():
            name = key.removesuffix("_file")
            field = cls.model_fields.get(name)
            if key in cls.model_fields:
                known[key] = value
            elif field and field.annotation in (SecretStr, SecretStr | None):
                try:
                    known[name] = Path(str(value)).read_text(encoding="utf-8").strip()
                except OSError as error:
                    raise ValueError(f"{key}: cannot read {value}: {error.strerror}") from None
            else:
                similar = get_close_matches(key, cls.model_fields, n=1)
                hint = f" (did you mean {similar[0]!r}?)" if similar else ""
                raise ValueError(f"unknown key {key!r}{hint}")
        return known
