"""A whole store as a file: gzipped JSON Lines, with a header, pages of fields, and a line that marks the end."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from betastream.runtime.errors import UserError
from betastream.store.keys import FORMAT
from betastream.store.locks import holding
from betastream.store.store import Store

_SAME_IN_EACH_SHARD = ("offsets", "partitions", "history")
_OWN_TO_EACH_SHARD = ("meta", "totals", "priors", "learned", "ads", "measures", "open_ids", "join_ads")


class Header(msgspec.Struct):
    betastream_format: int
    shards: int


class Page(msgspec.Struct):
    key: str
    fields: list[tuple[bytes, bytes]]


def _pages(store: Store) -> Iterator[Page]:
    for shard in store.shards:
        for key in _OWN_TO_EACH_SHARD + (_SAME_IN_EACH_SHARD if shard is store.home else ()):
            # Totals are added up on import, so a field that a scan repeats would count twice.
            pages: Any = [store.client.hgetall(shard.key(key))] if key == "totals" else store.scan(shard, key)
            yield from (Page(key, list(page.items())) for page in pages if page)
        rejects: Any = store.client.lrange(shard.key("rejects"), 0, -1)
        yield Page("rejects", [(b"", entry) for entry in rejects])
    yield Page("end", [])


def export_store(store: Store, path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists; name a new file")
    partial = path.with_name(path.name + ".partial")
    try:
        with gzip.open(partial, "wb", 1) as file, holding(store) as renew:
            file.write(msgspec.json.encode(Header(FORMAT, len(store.shards))) + b"\n")
            for page in _pages(store):
                file.write(msgspec.json.encode(page) + b"\n")
                renew()
        partial.rename(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def read_archive(path: Path) -> Iterator[Any]:
    """The Header, then each Page."""
    try:
        with gzip.open(path) as file:
            header, page = msgspec.json.decode(file.readline(), type=Header), None
            if header.betastream_format > FORMAT:
                raise UserError(f"{path} has format {header.betastream_format} and this release reads up to {FORMAT}")
            yield header
            for line in file:
                yield (page := msgspec.json.decode(line, type=Page))
        if page is None or page.key != "end":
            raise EOFError("it is cut short")
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise UserError(f"{path} is not a whole export: {getattr(error, 'strerror', None) or error}") from None
