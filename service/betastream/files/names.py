"""Which column plays which role."""

import re
from collections.abc import Callable, Iterable

from betastream.events.rules import matches
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Mapping, Measure
from betastream.settings.mapping import alternatives
from betastream.settings.measure import measure_fields

# The first that a file has is taken.
_OBVIOUS = {
    "ad:0": "adid ad adname creativeid creative creativename bannerid banner promotionid itemid",
    "campaign": "campaign campaignid campaignname",
    "time": "ts timestamp eventtime eventtimestamp datetime date day time reportingstarts",
    "impression_id": "impressionid",
    "type": "type eventtype event eventname",
    "click": "click clicked isclick",
    "impressions": "impressions impr imps",
    "clicks": "clicks clicksall linkclicks",
}
_DEFAULTS = Mapping().fields()


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _find(header: list[str], names: Iterable[str]) -> str | None:
    for name in names:
        if name in header:
            return name
        if alike := [each for each in header if _plain(each) == _plain(name) != ""]:
            return alike[0]
    return None


def stated_roles(request: FileRequest, mapping: Mapping) -> dict[str, str]:
    """The fields that flags name or, failing those, that the mapping does."""
    mapping = mapping.model_copy(update={"ad": request.ad or mapping.ad})
    changed = {role: field for role, field in mapping.fields().items() if field != _DEFAULTS.get(role)}
    return changed | {f"ad:{index}": name for index, name in enumerate(request.ad)} | request.columns


def find_roles(
    header: list[str], request: FileRequest, mapping: Mapping, values: Callable[[str], Iterable[object]]
) -> dict[str, str]:
    """The column of each role that has one. `values` gives a sample of a column.

    A mapping is usually written for a topic. Where the file lacks a field that it names, the file's own column counts.
    """
    stated = {
        role: _find(header, [field, *alternatives(field)]) for role, field in stated_roles(request, mapping).items()
    }
    found = {role: name for role, name in stated.items() if name is not None}
    settled = found.keys() | request.columns.keys() | {role for role in stated if role.startswith("ad:")}
    free = [name for name in header if name not in found.values()]
    for role, names in _OBVIOUS.items():
        if role not in settled and (name := _find(free, names.split())) is not None:
            found[role] = name
    # In a report, a column called Type is more likely to say "banner" than "click".
    if "type" in found.keys() - settled:
        own = mapping_with(mapping, found, request)
        if not any(matches(own.impression_types + own.click_types, value) for value in values(found["type"])):
            del found["type"]
    if "impressions" in found and "clicks" not in found and "click" in found.keys() - settled:
        found["clicks"] = found.pop("click")
    rows_are_impressions = not (found.keys() & {"impressions", "type"} or mapping.every_record_is == "click")
    if "clicks" in found and rows_are_impressions and ("clicks" in settled or "click" not in found):
        found["click"] = found.pop("clicks")
    return found


def period_end(header: list[str]) -> str | None:
    return _find(header, ["reportingends"])


def measure_roles(header: list[str], measures: dict[str, Measure]) -> dict[str, str]:
    found = {role: _find(header, [field, *alternatives(field)]) for role, field in measure_fields(measures).items()}
    return {role: name for role, name in found.items() if name}


def require_roles(header: list[str], roles: dict[str, str], request: FileRequest, mapping: Mapping) -> None:
    """For a table, where a column that is not in the header is nowhere."""
    there = f"its columns are {', '.join(repr(name) for name in header[:40] if name)}"
    for role, name in stated_roles(request, mapping).items():
        needed = role in request.columns or role.startswith(("ad:", "drop:"))
        if needed and _find(header, [name, *alternatives(name)]) is None:
            raise UserError(f"{request.path} has no column {name!r}; {there}")
    # A table of nothing but counts has one ad in each row.
    if "ad:0" not in roles and ("impressions" not in roles or sum(map(bool, header)) > 2):
        raise UserError(f"name the column of {request.path} that holds the ad, with --ad; {there}")
    if not (mapping.every_record_is or roles.keys() & {"type", "click", "clicks"}):
        raise UserError(f"name the column of {request.path} that holds the clicks, with --clicks; {there}")
    for name in roles.values():
        if header.count(name) > 1:
            raise UserError(f"{request.path} has two columns called {name!r}; rename one")


def mapping_with(mapping: Mapping, roles: dict[str, str], request: FileRequest) -> Mapping:
    """The mapping for a file whose columns have these roles."""
    ad = tuple(roles[role] for role in sorted(roles) if role.startswith("ad:"))
    changes: dict[str, object] = {role: name for role, name in roles.items() if role in _OBVIOUS and role != "ad:0"}

    def replaced(role: str) -> bool:
        field = getattr(mapping, role)
        return role in roles and field != _DEFAULTS[role] and not _find([roles[role]], [field, *alternatives(field)])

    # What the mapping says about the values of its own field does not hold for another column.
    if replaced("time"):
        changes["time_format"] = "auto"
    if replaced("type"):
        changes["impression_types"] = (*mapping.impression_types, "impression")
        changes["click_types"] = (*mapping.click_types, "click")
    if "type" in roles and (mapping.type == _DEFAULTS["type"] or "type" in request.columns):
        changes["every_record_is"] = None
    if request.time_format:
        changes["time_format"] = request.time_format
    return mapping.model_copy(update=changes | {"ad": ad or mapping.ad})
