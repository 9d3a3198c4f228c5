"""JSON files, and any other rows that are documents, read by the stream's own decoder."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.documents import DocumentReader, documents_in, events_of, parse_json
from betastream.events.decode.formats import text_parser_for
from betastream.events.decode.packed import Packed, padded_lines
from betastream.events.decode.vendors import is_enriched_tsv
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Unreadable
from betastream.events.rules import Rules
from betastream.files.log_or_report import refuse_report_read_as_log
from betastream.files.names import find_roles, mapping_with, measure_roles, rows_are_impressions, stated_roles
from betastream.files.request import Chunk, FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Mapping, Measure, Settings, limits
from betastream.settings.mapping import alternatives

TOO_LONG = f"it is longer than {limits.RECORD_BYTES} bytes; write one event a line, or a bare array of events"
SAMPLE_ROWS = 1000
_CHUNK_ROWS = 1 << 18
_CHUNK_BYTES = 6 << 20
_BETWEEN_DOCUMENTS = re.compile(r"[\s,\[\]]*")


class Documents(NamedTuple):
    """Some of a file's documents, and the line that each begins on."""

    lines: Sequence[int]
    texts: Packed


Source = Callable[[Collection[str] | None], Iterator[Documents]]
"""Reads a file from its start. It need give only the keys that begin the given paths.

With no paths it gives every key, and with None it need give only the first rows.
"""


def _in_blocks(rows: Iterator[tuple[int, bytes]]) -> Iterator[Documents]:
    while True:
        lines, texts = [], []
        size = 0
        for line, text in rows:
            lines.append(line)
            texts.append(text)
            size += len(text)
            if size > _CHUNK_BYTES or len(texts) == _CHUNK_ROWS:
                break
        if not texts:
            return
        yield Documents(lines, Packed.of(texts))


def json_documents(request: FileRequest, paths: Collection[str] | None) -> Iterator[Documents]:
    """A Source. The documents may stand in lines, be indented or be in an array."""
    with request.open("rb") as file:
        encoding = request.encoding or json.detect_encoding(file.read(4))
    with request.open("rt", encoding=encoding, errors="replace") as file:
        first_line, _, rest = file.read(limits.RECORD_BYTES).strip().partition("\n")
    is_one_array = first_line.startswith("[") and not rest
    goes_on = first_line.rstrip().endswith(("[", "{", ","))
    # A first line that was cut off is followed by a document of its own.
    is_cut_off = first_line.startswith("{") and rest.startswith("{") and not first_line.rstrip().endswith(("[", "},"))
    if is_one_array or (goes_on and not is_cut_off):
        return _in_blocks(_spread_documents(request, request.whole().decode(encoding, "surrogateescape")))
    return _lines(request, encoding)


def is_snowplow_tsv(request: FileRequest, mapping: Mapping) -> bool:
    """Such a file has no header, and each line is a record as it is in Kafka."""
    with request.open("rb") as file:
        return mapping.format == "snowplow" and is_enriched_tsv(file.readline(limits.RECORD_BYTES))


def _lines(request: FileRequest, encoding: str) -> Iterator[Documents]:
    first_line = 1
    with request.open("rt", encoding=encoding, errors="surrogateescape") as file:
        # The limit keeps a file without line breaks from being read into memory whole.
        while block := file.read(_CHUNK_BYTES) + file.readline(limits.RECORD_BYTES + 1):
            data = padded_lines(block)
            array = np.frombuffer(data, np.uint8)
            ends = np.flatnonzero(array == ord("\n")).astype(np.uint32)
            starts = np.insert(ends[:-1] + 1, 0, 0)
            if (is_too_long := ends - starts > limits.RECORD_BYTES).any():
                line = first_line + is_too_long.argmax()
                raise UserError(f"{request.path}, line {line}: {TOO_LONG}")
            has_text = array[starts] == ord("{")
            for row in np.flatnonzero(~has_text).tolist():
                has_text[row] = bool(data[starts[row] : ends[row]].decode(errors="replace").strip())
            rows = np.flatnonzero(has_text)
            yield Documents((first_line + rows).tolist(), Packed(data, starts[rows], ends[rows], ~has_text[rows]))
            first_line += len(ends)


def _spread_documents(request: FileRequest, text: str) -> Iterator[tuple[int, bytes]]:
    text = text.rstrip()
    if text.lstrip().startswith("[") and not text.endswith("]"):
        raise UserError(f"{request.path} is cut off: its array does not end")
    line, counted = 1, 0
    try:
        for _, place in documents_in(text, gap=_BETWEEN_DOCUMENTS):
            line += text.count("\n", counted, place.start)
            counted = place.start
            yield line, text[place].encode("utf-8", "surrogateescape")
    except (ValueError, RecursionError) as error:
        raise UserError(f"{request.path} is not JSON: {error}") from None


def _paths_in_use(
    start: list[tuple[int, bytes]], stated: dict[str, str], request: FileRequest, mapping: Mapping
) -> list[str]:
    """Those of the stated fields that one of the first documents has."""
    raw = RawEvents(Rules(mapping_with(mapping, stated, request)))
    DocumentReader(raw.rules, text_parser_for(mapping)).read(start, raw)
    return [path for role, path in stated.items() if role in raw.roles]


def _objects_in(start: list[tuple[int, bytes]]) -> list[dict[str, Any]]:
    """The JSON objects in these rows. Bad rows are ignored here, and reported when the file is read."""
    found = []
    for _, value in start:
        with suppress(Unreadable):
            found += [each for each in events_of(parse_json(value)) if isinstance(each, dict)]
    return found


def _measures_with(keys: list[str], measures: dict[str, Measure]) -> dict[str, Measure]:
    """The measures, with each field spelled as the file's keys spell it. One with alternatives is left as it is."""
    measures = dict(measures)
    for role, key in measure_roles(keys, measures).items():
        prefix, name = role.split(":")
        setting = "field" if prefix == "measure" else "exposure"
        if "|" not in getattr(measures[name], setting):
            measures[name] = measures[name].model_copy(update={setting: key})
    return measures


def _rules(start: list[tuple[int, bytes]], request: FileRequest, settings: Settings) -> Rules:
    """Obvious names are looked for among the first documents' keys; a stated field may be any path."""
    mapping = settings.mapping
    sample = _objects_in(start)
    keys = list(dict.fromkeys(key for document in sample for key in document))

    def cells(key: str) -> list[str]:
        return [str(document[key]) for document in sample if document.get(key) is not None]

    stated = stated_roles(request, mapping)
    stated_paths = _paths_in_use(start, stated, request, mapping)
    roles = find_roles([*keys, *stated_paths], request, mapping, cells)
    refuse_report_read_as_log(request, mapping, keys, roles | measure_roles(keys, settings.measures), cells)
    # A document may leave a field out, so one that the first lack may still come.
    roles = stated | roles
    if "clicks" in roles and rows_are_impressions(roles, mapping):
        roles["click"] = roles.pop("clicks")
    if roles.get("click") == mapping.clicks:
        # One field cannot be both a flag and a count, so the count gets a name that no document has.
        roles["clicks"] = "no clicks field"
    if "click" in request.columns and rows_are_impressions(roles, mapping) and not mapping.every_record_is:
        # Many writers leave a false flag out, and a join of clicks to impressions leaves it null.
        mapping = mapping.model_copy(update={"every_record_is": "impression"})
    return Rules(
        mapping_with(mapping, roles, request),
        join="all" if settings.join.enabled else "off",
        measures=_measures_with(keys, settings.measures),
    )


def _require_fields(request: FileRequest, rules: Rules, seen: set[str]) -> None:
    """A document may leave a field out, so only the whole file shows that a name is wrong."""
    counts_clicks = seen & {"click", "clicks"}
    for role, name in request.columns.items():
        # The field named with --clicks may have been read as a flag.
        was_seen = role in seen or (role == "clicks" and counts_clicks)
        if role in rules.fields() and not was_seen:
            raise UserError(f"no row of {request.path} has the field {name!r}")
    if "impressions" in seen and not (counts_clicks or "type" in seen):
        raise UserError(f"name the field of {request.path} that holds the clicks, with --clicks")


def document_chunks(source: Source, request: FileRequest, settings: Settings) -> Iterator[Chunk]:
    """Decodes a file's documents, a chunk at a time.

    Raises UserError at the start if a report would be misread as a log, and at the end if no row had a needed field.
    """
    numbered = (pair for lines, texts in source(None) for pair in zip(lines, texts, strict=True))
    start = [(line, text or b"") for line, text in islice(numbered, SAMPLE_ROWS)]
    decoder = Decoder(_rules(start, request, settings), text_parser_for(settings.mapping))
    paths = [path for field in decoder.rules.fields().values() for path in alternatives(field)]
    seen: set[str] = set()
    # A vendor's format makes fields of its own, from keys that no path names.
    for lines, texts in source(paths if settings.mapping.format == "json" else []):
        raw = RawEvents(decoder.rules)
        decoder.read(texts, first=0, into=raw)
        seen |= raw.roles
        fields = {role: field for role, field in decoder.rules.fields().items() if role in seen}
        yield Chunk(raw, lines, rows=texts, faults={}, columns=fields)
    # If no document could be read, their faults say more.
    if seen:
        _require_fields(request, decoder.rules, seen)
