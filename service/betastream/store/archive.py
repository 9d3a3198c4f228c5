"""A whole store as a file: gzipped JSON Lines, with a header, pages of fields, and a page that marks the end."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from betastream.runtime.errors import UserError
from betastream.store.keys import FORMAT, KEYS, Scope, Shard
from betastream.store.locks import export_lock
from betastream.store.store import Store

_END = "end"


class ArchiveHeader(msgspec.Struct):
    """The first line of an export."""

    betastream_format: int
    shards: int
    time_zone: str | None = None
    """That of the history's days, or None if the export has no history."""


class ArchivePage(msgspec.Struct):
    """Some fields of one key. The entries of a list have empty names."""

    key: str
    fields: list[tuple[bytes, bytes]]


def export_store(store: Store, path: Path) -> None:
    """Writers wait meanwhile. The file only gets its name once it is whole."""
    if path.exists():
        raise UserError(f"{path} exists; name a new file")
    partial = path.with_name(path.name + ".partial")
    try:
        # It is for its owner alone, and one that an earlier try left may not have been.
        partial.unlink(missing_ok=True)
        partial.touch(mode=0o600)
        with gzip.open(partial, "wb", compresslevel=1) as file, export_lock(store) as renew_lock:
            file.write(msgspec.json.encode(ArchiveHeader(FORMAT, len(store.shards), store.time_zone)) + b"\n")
            for page in _pages(store):
                file.write(msgspec.json.encode(page) + b"\n")
                renew_lock()
        partial.rename(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def _pages(store: Store) -> Iterator[ArchivePage]:
    for shard in store.shards:
        scopes = (Scope.OWN, Scope.SAME, Scope.HOME) if shard is store.home else (Scope.OWN,)
        for name in (name for name, key in KEYS.items() if key.scope in scopes):
            yield from (ArchivePage(name, fields) for fields in _fields_by_page(store, shard, name) if fields)
    yield ArchivePage(_END, [])


def _fields_by_page(store: Store, shard: Shard, name: str) -> Iterator[list[Any]]:
    if name == "rejects":
        yield [(b"", entry) for entry in store.client.lrange(shard.key(name), 0, -1)]
    elif name in ("totals", "store_hours"):
        # These are added up on import, so a field that a scan repeats would count twice.
        yield list(store.read_bytes(shard, name).items())
    else:
        yield from (list(page.items()) for page in store.scan(shard, name))


def check_archive(path: Path) -> ArchiveHeader:
    """Reads the whole file. Raises UserError if it is damaged, cut short, or of a newer format."""
    header, pages = open_archive(path)
    for _ in pages:
        pass
    return header


def open_archive(path: Path) -> tuple[ArchiveHeader, Iterator[ArchivePage]]:
    """The header at once, and the pages as they are read."""
    items = _read(path)
    return next(items), items


def _read(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) as file:
            header = msgspec.json.decode(file.readline(), type=ArchiveHeader)
            if header.betastream_format > FORMAT:
                raise UserError(f"{path} has format {header.betastream_format} and this release reads up to {FORMAT}")
            yield header
            for line in file:
                page = msgspec.json.decode(line, type=ArchivePage)
                if page.key != _END:
                    yield page
                # Reading on to the file's end makes gzip check its sum.
                elif not file.read():
                    return
        raise EOFError("it is cut short")
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise UserError(f"{path} is not a whole export: {getattr(error, 'strerror', None) or error}") from None
