"""Which column of a file plays which role.

A role is one part of an event, such as "time", "clicks" or "ad:0"; `Mapping.fields` lists them. A role's column is
either stated, by a flag or the mapping, or guessed from its name.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from betastream.events.rules import matches
from betastream.files.cells import BLANKS
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Mapping, Measure
from betastream.settings.mapping import alternatives
from betastream.settings.measure import measure_fields

# The names that give a column its role without being stated. Of each role's names, the first that a file has is taken.
_OBVIOUS = {
    "ad:0": "adid ad adname creativeid creative creativename bannerid banner promotionid itemid "
    "headline1 headline searchterm customersearchterm searchquery keyword",
    "campaign": "campaign campaignid campaignname",
    "time": "ts timestamp eventtime eventtimestamp datetime date day time reportingstarts "
    "timeperiod gregoriandate byday startdateinutc",
    "impression_id": "impressionid",
    "type": "type eventtype event eventname",
    "click": "click clicked isclick",
    "impressions": "impressions impr imps",
    "clicks": "clicks linkclicks clicksdestination clicksall",
}
# In a list of invalid clicks, the column Clicks may well have all the clicks, and Type the kind of fraud.
_OF_RETRACTIONS = {
    **dict.fromkeys(("type", "click", "impressions"), ""),
    "clicks": "invalidclicks retractedclicks",
    "impression_id": "impressionid clickid",
    "time": f"clicktime clicktimestamp clickdate {_OBVIOUS['time']}",
}
_EVENT_COUNTS = ("eventcount", "count", "events", "totalevents")
_DEFAULTS = Mapping().fields()


@lru_cache(maxsize=10_000)
def _plain(name: str) -> str:
    """Google Ad Manager's API puts Dimension. or Column. before each name."""
    return re.sub(r"^(dimension|column)\.|[\W_]+", "", name.casefold())


def _find(header: list[str], names: Iterable[str]) -> str | None:
    """The column for the first of `names` that has one, whatever its letter case, spaces and punctuation."""
    for name in names:
        if name in header:
            return name
        plain = _plain(name)
        for column in header:
            if plain and _plain(column) == plain:
                return column
    return None


def _suits(role: str, values: Iterable[object]) -> bool:
    """Whether a column's values can be what its name suggests. A column called Day may hold 17, or Monday."""
    cells = {str(value) for value in values}
    given = cells.difference(BLANKS)
    if role == "ad:0":
        return bool(given) or not cells
    return role != "time" or not given or not all(re.fullmatch(r"\d\d?|\D+", cell) for cell in given)


def _qualified_counts(header: list[str]) -> dict[str, str]:
    """A pair of columns such as Ad server impressions and Ad server clicks: the only such pair, or the Total one."""
    qualifiers = [plain.removesuffix("impressions") for plain in map(_plain, header) if plain.endswith("impressions")]
    paired = [each for each in qualifiers if _find(header, [f"{each}clicks"])]
    if len(paired) != 1 and "total" not in paired:
        return {}
    qualifier = "total" if "total" in paired else paired[0]
    return {role: _find(header, [qualifier + role]) or "" for role in ("impressions", "clicks")}


def _only_text_column(header: list[str], values: Callable[[str], Iterable[object]]) -> str | None:
    """The one column of words, leaving aside those that say the same in every row, such as a currency."""
    cells = {name: {str(value) for value in values(name)}.difference(BLANKS) for name in header if name}
    texts = [name for name, own in cells.items() if own and all(re.search(r"[^\W\d]", cell) for cell in own)]
    texts = [name for name in texts if len(cells[name]) > 1] or texts
    return texts[0] if len(texts) == 1 else None


def _find_field(header: list[str], field: str) -> str | None:
    """The column for a field of the mapping. A column's own name may hold a bar, so the whole is tried first."""
    return _find(header, [field, *alternatives(field)])


def stated_roles(request: FileRequest, mapping: Mapping) -> dict[str, str]:
    """The field of each role that the user named: with a flag or, failing that, in the mapping."""
    mapping = mapping.model_copy(update={"ad": request.ad or mapping.ad})
    from_mapping = {role: field for role, field in mapping.fields().items() if field != _DEFAULTS.get(role)}
    from_ad_flags = {f"ad:{index}": name for index, name in enumerate(request.ad)}
    return from_mapping | from_ad_flags | request.columns


def rows_are_impressions(roles: dict[str, str], mapping: Mapping) -> bool:
    """Whether each row is one impression, because no column and no setting says otherwise."""
    return not (
        roles.keys() & {"impressions", "type"} or mapping.every_record_is == "click" or mapping.is_all_retractions
    )


def find_roles(
    header: list[str], request: FileRequest, mapping: Mapping, values: Callable[[str], Iterable[object]]
) -> dict[str, str]:
    """The column of each role that has one. `values` gives a sample of a column.

    A mapping is usually written for a topic. Where the file lacks a field that it names, the file's own column counts.
    """
    stated = {role: _find_field(header, field) for role, field in stated_roles(request, mapping).items()}
    for dimension in mapping.segments:
        role = f"segment:{dimension}"
        stated[role] = stated[role] or (None if role in request.columns else _find(header, [dimension]))
    found = {role: name for role, name in stated.items() if name is not None}
    # A stated ad, or a column named with a flag, is never replaced by a guess, even if the file lacks it.
    stated_ads = {role for role in stated if role.startswith("ad:")}
    settled = found.keys() | request.columns.keys() | stated_ads
    free = [name for name in header if name not in found.values()]
    for role, names in (_OBVIOUS | _OF_RETRACTIONS if mapping.is_all_retractions else _OBVIOUS).items():
        if role in settled:
            continue
        named = (_find(free, [name]) for name in names.split())
        if name := next((each for each in named if each and _suits(role, values(each))), None):
            found[role] = name
    guessed = found.keys() - settled

    # In a report, a column called Type is more likely to say "banner" than "click".
    if "type" in guessed:
        own = mapping_with(mapping, found, request)
        known_types = own.impression_types + own.click_types + own.retraction_types
        if not any(matches(known_types, value) for value in values(found["type"])):
            del found["type"]
    # Beside a count of impressions, a column called Click is a count too.
    if "impressions" in found and "clicks" not in found and "click" in guessed:
        found["clicks"] = found.pop("click")
    # Where each row is one impression, a column called Clicks is a flag.
    if "clicks" in found and rows_are_impressions(found, mapping) and ("clicks" in settled or "click" not in found):
        found["click"] = found.pop("clicks")
    if not (mapping.is_all_retractions or (found.keys() | settled) & {"impressions", "clicks", "click"}):
        if "type" not in found:
            found |= _qualified_counts(free)
        elif count := _find(free, _EVENT_COUNTS):
            found |= {"impressions": count, "clicks": count}
    if "impressions" in found and "ad:0" not in found.keys() | settled:
        spare = [name for name in header if name not in found.values() or name == found.get("campaign")]
        if name := _only_text_column(spare, values):
            found["ad:0"] = name
    return found


def is_ad_name(request: FileRequest, mapping: Mapping, column: str) -> bool:
    """Whether nobody chose the ad's column and it holds no ids, so that different ads may share a value."""
    return "ad:0" not in stated_roles(request, mapping) and not _plain(column).endswith("id")


def segment_columns(flags: Iterable[str], mapping: Mapping) -> dict[str, str]:
    """The column of each dimension that --segment names, as COLUMN or as NAME=COLUMN.

    A name that the mapping has too is spelled as it is there.
    """
    columns = {}
    for flag in flags:
        name, _, column = flag.partition("=")
        columns[_find(list(mapping.segments), [name]) or name.strip()] = column or name
    return columns


def period_end(header: list[str]) -> str | None:
    """The column that says when the period of a report's row ends, if there is one."""
    return _find(header, ["reportingends"])


def measure_roles(header: list[str], measures: dict[str, Measure]) -> dict[str, str]:
    """The columns that hold the measures' values and exposures, by role, as far as the file has them."""
    found = {role: _find_field(header, field) for role, field in measure_fields(measures).items()}
    return {role: name for role, name in found.items() if name}


def require_roles(header: list[str], roles: dict[str, str], request: FileRequest, mapping: Mapping) -> None:
    """Raises UserError if a table lacks a column that is needed, or has it twice.

    This is only for tables. In a file of documents, a field that the first rows lack may still come.
    """
    there = f"its columns are {', '.join(repr(name) for name in header[:40] if name)}"
    for role, name in stated_roles(request, mapping).items():
        needed = role in request.columns or role.startswith(("ad:", "drop:"))
        if needed and _find_field(header, name) is None:
            raise UserError(f"{request.path} has no column {name!r}; {there}")
    # A table of nothing but counts has one ad in each row.
    named_columns = [name for name in header if name]
    only_counts = "impressions" in roles and len(named_columns) <= 2
    only_ids = mapping.is_all_retractions and "impression_id" in roles
    if "ad:0" not in roles and not (only_counts or only_ids):
        counts = (
            "" if roles.keys() & {"type", "click", "clicks"} else ", and its counts with --impressions and --clicks"
        )
        raise UserError(f"name the column of {request.path} that holds the ad, with --ad{counts}; {there}")
    if not (mapping.every_record_is or roles.keys() & {"type", "click", "clicks"}):
        raise UserError(f"name the column of {request.path} that holds the clicks, with --clicks; {there}")
    if "impressions" in roles and (column := _find(header, ["clicktype"])) and column not in roles.values():
        raise UserError(f"{request.path} repeats its impressions for each {column!r}; export it without that segment")
    for name in roles.values():
        if header.count(name) > 1:
            raise UserError(f"{request.path} has two columns called {name!r}; rename one")


def mapping_with(mapping: Mapping, roles: dict[str, str], request: FileRequest) -> Mapping:
    """The mapping for a file whose columns have these roles."""
    ad = tuple(roles[role] for role in sorted(roles) if role.startswith("ad:"))
    changes: dict[str, object] = {role: name for role, name in roles.items() if role in _OBVIOUS and role != "ad:0"}

    def replaced(role: str) -> bool:
        """Whether the mapping names a field for this role, and the file uses another column."""
        field = getattr(mapping, role)
        is_stated = field != _DEFAULTS[role]
        # A further path for the type, such as Segment's `type`, only serves to skip other events.
        own = [field, *alternatives(field)[: 1 if role == "type" else None]]
        return is_stated and role in roles and not _find([roles[role]], own)

    # What the mapping says about the values of its own field does not hold for another column.
    if replaced("time"):
        changes["time_format"] = "auto"
    if replaced("type"):
        changes["impression_types"] = (*mapping.impression_types, "impression")
        changes["click_types"] = (*mapping.click_types, "click")
    if "type" in roles and (mapping.type == _DEFAULTS["type"] or "type" in request.columns):
        changes["every_record_is"] = None
    changes["segments"] = {name: roles[f"segment:{name}"] for name in mapping.segments if f"segment:{name}" in roles}
    if request.time_format:
        changes["time_format"] = request.time_format
    return mapping.model_copy(update=changes | {"ad": ad or mapping.ad})
