"""Decompresses a record batch in pieces of bounded size. One megabyte of zstd can hold gigabytes of records."""

import gzip
import io
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from aiokafka.codec import snappy_decode
from lz4.frame import LZ4FrameDecompressor

from betastream.ingest.kafka import wire
from betastream.ingest.kafka.records import KafkaRefusal
from betastream.ingest.kafka.splitting import Piece, whole_records
from betastream.settings import limits

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdDecompressor
else:
    from backports.zstd import ZstdDecompressor

PIECE_BYTES = 4_000_000
# A record's key and headers may take as much again as its value.
_MOST_RECORD_BYTES = 2 * limits.RECORD_BYTES

Chunks = Iterator[bytes | memoryview]


def _plain(body: memoryview) -> Chunks:
    return (body[at : at + PIECE_BYTES] for at in range(0, len(body), PIECE_BYTES))


def _gzip(body: memoryview) -> Chunks:
    return iter(partial(gzip.GzipFile(fileobj=io.BytesIO(body)).read, PIECE_BYTES), b"")


def _snappy(body: memoryview) -> Chunks:
    """Snappy cannot be read in pieces, but it shrinks nothing by more than 22 times."""
    return _plain(memoryview(snappy_decode(bytes(body))))


def _frames(new_decompressor: Callable[[], Any], body: memoryview) -> Chunks:
    unread = bytes(body)
    while unread:
        decompressor = new_decompressor()
        while not decompressor.eof and (chunk := decompressor.decompress(unread, PIECE_BYTES)):
            unread = b""
            yield chunk
        unread = decompressor.unused_data


# By the codec's number in a batch's attributes.
_CHUNKS: list[Callable[[memoryview], Chunks]] = [
    _plain,
    _gzip,
    _snappy,
    partial(_frames, LZ4FrameDecompressor),
    partial(_frames, ZstdDecompressor),
]


def _chunks(header: wire.BatchHeader, body: memoryview) -> Chunks:
    try:
        yield from _CHUNKS[header.codec](body)
    except Exception:
        # Each of the libraries has errors of its own.
        raise KafkaRefusal(f"the batch at offset {header.base_offset} cannot be decompressed") from None


def pieces_of(batch: memoryview) -> Iterator[Piece]:
    """Decompresses only as far as it is read, up to the piece that `is_last`. Raises KafkaRefusal if damaged."""
    header, body = wire.split(batch)
    chunks = _chunks(header, body)
    first, second = next(chunks, b""), next(chunks, None)
    if second is None:
        yield Piece(header, first, header.records, is_last=True)
        return
    unread = header.records
    for data, records in _cut_between_records(chain([first, second], chunks)):
        unread -= records
        yield Piece(header, data, records, is_last=unread <= 0)
    raise KafkaRefusal(f"the batch at offset {header.base_offset} lacks {unread} of its records")


def _cut_between_records(chunks: Chunks) -> Iterator[tuple[bytes, int]]:
    """The same bytes, with the number of records in each part. Of a record that is far too large, only its start."""
    rest = b""
    skipping = 0
    for chunk in chunks:
        data = rest + chunk[skipping:]
        skipping = max(skipping - len(chunk), 0)
        records, end, next_end = whole_records(np.frombuffer(data, np.uint8))
        if records:
            yield data[:end], records
        rest = data[end:]
        if len(rest) > _MOST_RECORD_BYTES:
            yield rest, 1
            rest = b""
            skipping = next_end - len(data)
