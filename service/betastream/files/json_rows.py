"""JSON Lines and Parquet: rows that are documents, read by the stream's own decoder."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.documents import DocumentReader, parse_json
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Unreadable
from betastream.events.rules import Rules
from betastream.files.log_or_report import refuse_report_read_as_log
from betastream.files.names import find_roles, mapping_with, measure_roles, stated_roles
from betastream.files.request import Chunk, FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Mapping, Settings, limits

_SLICE_ROWS = 4096
_CHUNK_ROWS = 16 * _SLICE_ROWS
_CHUNK_BYTES = 32 << 20


def json_lines(request: FileRequest) -> Iterator[tuple[int, bytes]]:
    with request.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.RECORD_BYTES + 1), b""), 1):
            if len(line) > limits.RECORD_BYTES:
                raise UserError(f"{request.path}, line {number}: it is longer than {limits.RECORD_BYTES} bytes")
            if not line.isspace():
                yield number, line


def parquet_rows(request: FileRequest) -> Iterator[tuple[int, bytes]]:
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "threads": 1,
        "memory_limit": "400MB",
    }
    try:
        with duckdb.connect(config=config) as connection:
            table, path = "read_parquet(?, hive_partitioning = false)", [glob.escape(str(request.path.resolve()))]
            # JSON would round a 20-digit decimal id.
            columns = ", ".join(
                '"{0}"{1} AS "{0}"'.format(name.replace('"', '""'), "::VARCHAR" if kind.startswith("DECIMAL") else "")
                for name, kind, *_ in connection.execute(f"DESCRIBE SELECT * FROM {table}", path).fetchall()
            )
            query = f'SELECT encode(to_json("whole row")::VARCHAR) FROM (SELECT {columns} FROM {table}) "whole row"'
            rows = connection.execute(query, path)
            documents = chain.from_iterable(iter(lambda: rows.fetchmany(_SLICE_ROWS), []))
            yield from enumerate((document for (document,) in documents), 1)
    except duckdb.Error as error:
        raise UserError(f"cannot read {request.path} as Parquet: {str(error).splitlines()[0]}") from None


def _paths_in_use(
    start: list[tuple[int, bytes]], stated: dict[str, str], request: FileRequest, mapping: Mapping
) -> list[str]:
    """Those of the stated fields that one of the first documents has."""
    raw = RawEvents(Rules(mapping_with(mapping, stated, request)))
    DocumentReader(raw.rules).read(start, raw)
    return [path for role, path in stated.items() if role in raw.roles]


def _rules(start: list[tuple[int, bytes]], request: FileRequest, settings: Settings) -> Rules:
    """Obvious names are looked for among the first documents' keys; a stated field may be any path."""
    sample, mapping = [], settings.mapping
    for _, value in start:
        with suppress(Unreadable):
            document = parse_json(value)
            sample += [
                each for each in (document if isinstance(document, list) else [document]) if isinstance(each, dict)
            ]
    keys = list(dict.fromkeys(key for document in sample for key in document))

    def cells(key: str) -> list[str]:
        return [str(document[key]) for document in sample if document.get(key) is not None]

    stated = stated_roles(request, mapping)
    roles = find_roles([*keys, *_paths_in_use(start, stated, request, mapping)], request, mapping, cells)
    refuse_report_read_as_log(request, keys, roles | measure_roles(keys, settings.measures), cells)
    # A document may leave a field out, so one that the first lack may still come.
    roles = stated | roles
    if "clicks" in roles and not roles.keys() & {"impressions", "type"} and mapping.every_record_is != "click":
        roles["click"] = roles.pop("clicks")
    if roles.get("click") == mapping.clicks:
        # One field cannot be both a flag and a count.
        roles["clicks"] = "no clicks field"
    measures = dict(settings.measures)
    for role, key in measure_roles(keys, measures).items():
        part, name = role.replace("measure:", "field:", 1).split(":")
        if "|" not in getattr(measures[name], part):
            measures[name] = measures[name].model_copy(update={part: key})
    return Rules(mapping_with(mapping, roles, request), "all" if settings.join.enabled else "off", measures)


def _require_fields(request: FileRequest, rules: Rules, seen: set[str]) -> None:
    """A document may leave a field out, so only the whole file shows that a name is wrong."""
    counts_clicks = seen & {"click", "clicks"}
    for role, name in request.columns.items():
        if role in rules.fields() and role not in seen and not (role == "clicks" and counts_clicks):
            raise UserError(f"no row of {request.path} has the field {name!r}")
    if "impressions" in seen and not (counts_clicks or "type" in seen):
        raise UserError(f"name the field of {request.path} that holds the clicks, with --clicks")


def document_chunks(rows: Iterator[tuple[int, bytes]], request: FileRequest, settings: Settings) -> Iterator[Chunk]:
    start = list(islice(rows, 1000))
    decoder, seen = Decoder(_rules(start, request, settings)), set[str]()
    rows = chain(start, rows)
    while True:
        lines: list[int] = []
        values: list[bytes] = []
        raw, size = RawEvents(decoder.rules), 0
        for line, value in rows:
            lines.append(line)
            values.append(value)
            if (size := size + len(value)) > _CHUNK_BYTES or len(values) == _CHUNK_ROWS:
                break
        if not values:
            return _require_fields(request, decoder.rules, seen)
        decoder.read(values, 0, raw)
        seen |= raw.roles
        yield Chunk(raw, lines, values, {})
