"""A Parquet file's rows as JSON documents, so that they mean what the same events would in any other source."""

import glob
import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import duckdb
import nanoarrow
import numpy as np

from betastream.events.decode.packed import PADDING, Packed
from betastream.files.json_rows import SAMPLE_ROWS, Documents
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "threads": 1,
    "memory_limit": "400MB",
    "arrow_large_buffer_size": True,
}
_CHUNK_BYTES = 16 << 20
# Arrow's batches have 131,072 rows however long those are, so longer rows are fetched a few at a time.
_LONGEST_ARROW_ROW = 250
_ROWS_PER_FETCH = 2048


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


@dataclass(frozen=True)
class _Spelling:
    """Writes the SQL that spells a row as JSON."""

    utc_fields: set[str]
    """Those of the type INT96, in which Spark stores UTC without saying so."""

    def object_sql(self, prefix: str, fields: Iterable[tuple[str, Any]], paths: Collection[str]) -> str:
        """An object of those `fields` that begin one of the `paths`, or of all if none does."""
        fields = list(fields)
        wanted = [(name, kind) for name, kind in fields if any(path.startswith(name.lower()) for path in paths)]
        pieces: list[str] = []
        for name, kind in wanted or fields:
            key = ("," if pieces else "{") + json.dumps(name, ensure_ascii=False) + ":"
            own_paths = [path[len(name) :].removeprefix("[]") for path in paths if path.startswith(name.lower())]
            further_paths = [path[1:] for path in own_paths if path.startswith(".")]
            value = self._value_sql(prefix + _quoted(name, '"'), name, kind, further_paths)
            pieces += [_quoted(key, "'"), value]
        return f"concat({', '.join(pieces)}, '}}')"

    def _value_sql(self, value: str, name: str, kind: Any, paths: Collection[str]) -> str:
        if kind.id == "struct":
            return (
                f"CASE WHEN {value} IS NULL THEN 'null' ELSE {self.object_sql(f'({value}).', kind.children, paths)} END"
            )
        if kind.id == "list":
            [(_, item_kind)] = kind.children
            item = self._value_sql("item", name, item_kind, paths)
            return f"coalesce('[' || array_to_string(list_transform({value}, lambda item: {item}), ',') || ']', 'null')"
        if kind.id == "decimal":
            # As a JSON number, a 20-digit id would be rounded. The id 7.00 is the stream's 7.
            value = rf"regexp_replace({value}::VARCHAR, '\.0+$', '')"
        elif kind.id == "blob":
            # Some writers store text so. Other bytes keep their escapes.
            value = f"coalesce(try(decode({value})), {value}::VARCHAR)"
        elif kind.id.startswith("timestamp") and name in self.utc_fields:
            value = f"{value}::VARCHAR || 'Z'"
        return f"coalesce(to_json({value})::VARCHAR, 'null')"


def _in_pieces(batch: Any) -> Iterator[Packed]:
    """The values in the one column of an Arrow batch."""
    _, offsets, data = batch.view().child(0).buffers
    bounds = np.asarray(offsets)
    first = 0
    while first < len(batch):
        fitting = int(np.searchsorted(bounds, bounds[first] + _CHUNK_BYTES, side="right")) - 1
        end = max(fitting, first + 1)
        text = b"".join([memoryview(data)[bounds[first] : bounds[end]], PADDING])
        own_bounds = (bounds[first : end + 1] - bounds[first]).astype(np.uint32)
        yield Packed(text, own_bounds[:-1], own_bounds[1:], np.zeros(end - first, bool))
        first = end


def _blocks(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[Packed]:
    """The texts in the one column of the query's result."""
    sample = connection.sql(query).limit(SAMPLE_ROWS).fetchall()
    if sum(len(text) for (text,) in sample) <= len(sample) * _LONGEST_ARROW_ROW:
        for batch in nanoarrow.c_array_stream(connection.sql(query)):
            yield from _in_pieces(batch)
    else:
        result = connection.execute(query)
        while rows := result.fetchmany(_ROWS_PER_FETCH):
            yield Packed.of([text.encode() for (text,) in rows])


def parquet_documents(request: FileRequest, paths: Collection[str] | None) -> Iterator[Documents]:
    """A Source. A row's number is its line. Raises UserError if DuckDB cannot read the file."""
    # DuckDB takes each path for a pattern.
    files = ", ".join(_quoted(glob.escape(str(part.resolve())), "'") for part in request.parts)
    # The folders within a data set may name a column, as in date=2026-12-31.
    rows = f"FROM read_parquet([{files}], hive_partitioning = {request.path.is_dir()}, union_by_name = true)"
    if paths is None:
        rows += f" LIMIT {SAMPLE_ROWS}"
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            connection.execute("SET enable_progress_bar = false")
            table = connection.sql(rows)
            fields = zip(table.columns, table.types, strict=True)
            int96 = connection.sql(f"SELECT name FROM parquet_schema([{files}]) WHERE type = 'INT96'").fetchall()
            spelling = _Spelling(utc_fields={name for (name,) in int96})
            document = spelling.object_sql("", fields, [path.lower() for path in paths or ()])
            line = 1
            for texts in _blocks(connection, f"SELECT {document} {rows}"):
                yield Documents(range(line, line + len(texts)), texts)
                line += len(texts)
    # An error in the middle of the file comes through Arrow.
    except (duckdb.Error, RuntimeError) as error:
        raise UserError(f"cannot read {request.path} as Parquet: {str(error).splitlines()[0]}") from None
