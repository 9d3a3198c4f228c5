"""A Parquet file's rows as JSON documents, so that they mean what the same events would in any other source."""

import glob
import json
from collections.abc import Collection, Iterable, Iterator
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


def _object_sql(prefix: str, fields: Iterable[tuple[str, Any]], paths: Collection[str]) -> str:
    """The SQL for a JSON object of those `fields` that begin one of the `paths`, or of all if none does."""
    fields = list(fields)
    wanted = [(name, kind) for name, kind in fields if any(path.startswith(name.lower()) for path in paths)]
    pieces: list[str] = []
    for name, kind in wanted or fields:
        key = ("," if pieces else "{") + json.dumps(name, ensure_ascii=False) + ":"
        own_paths = [path[len(name) + 1 :] for path in paths if path.startswith(name.lower() + ".")]
        pieces += [_quoted(key, "'"), _value_sql(prefix + _quoted(name, '"'), kind, own_paths)]
    return f"concat({', '.join(pieces)}, '}}')"


def _value_sql(column: str, kind: Any, paths: Collection[str]) -> str:
    if kind.id == "struct" and paths:
        return f"CASE WHEN {column} IS NULL THEN 'null' ELSE {_object_sql(f'({column}).', kind.children, paths)} END"
    if kind.id == "decimal":
        # As a JSON number, a 20-digit id would be rounded. The id 7.00 is the stream's 7.
        column = rf"regexp_replace({column}::VARCHAR, '\.0+$', '')"
    return f"coalesce(to_json({column})::VARCHAR, 'null')"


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
    # DuckDB takes the path for a pattern.
    pattern = _quoted(glob.escape(str(request.path.resolve())), "'")
    rows = f"FROM read_parquet({pattern}, hive_partitioning = false)"
    if paths is None:
        rows += f" LIMIT {SAMPLE_ROWS}"
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            connection.execute("SET enable_progress_bar = false")
            table = connection.sql(rows)
            fields = zip(table.columns, table.types, strict=True)
            document = _object_sql("", fields, [path.lower() for path in paths or ()])
            line = 1
            for texts in _blocks(connection, f"SELECT {document} {rows}"):
                yield Documents(range(line, line + len(texts)), texts)
                line += len(texts)
    # An error in the middle of the file comes through Arrow.
    except (duckdb.Error, RuntimeError) as error:
        raise UserError(f"cannot read {request.path} as Parquet: {str(error).splitlines()[0]}") from None
