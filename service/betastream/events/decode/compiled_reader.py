"""The fast way to read JSON records. It makes no object for a record, and gives what DocumentReader would."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from betastream.events.decode.documents import DocumentReader, Route
from betastream.events.decode.packed import Packed
from betastream.events.decode.scanning import ITEM, NO_ROOM, ROOT, UNMAPPED, Tree, scan
from betastream.events.decode.tokens import Tokens
from betastream.events.interpret import RawEvents
from betastream.settings import limits
from betastream.stats.arrays import Bools, Bytes, Ints

# Text that starts so may hold JSON, through which a path goes on.
_MAY_HOLD_JSON = np.isin(np.arange(256), list(b"{[ \\"))


class _Paths:
    """Numbers the nodes of a Tree."""

    def __init__(self) -> None:
        # By where a path starts, and then its keys.
        self.nodes: dict[tuple[int | str, ...], int] = {(ROOT,): ROOT, (ITEM,): ITEM}
        self.keys: dict[tuple[int, bytes], int] = {}

    def add(self, origin: int, steps: Iterable[str]) -> int:
        """Returns the node at the path's end. A key with dots leads to the same node as its parts do in turn."""
        passed, node = [], origin
        path: tuple[int | str, ...] = (origin,)
        for step in steps:
            passed.append((node, len(path)))
            path = (*path, step)
            node = self.nodes.setdefault(path, len(self.nodes) + 1)
            for parent, position in passed:
                self.keys[parent, ".".join(map(str, path[position:])).encode("utf-8", "surrogateescape")] = node
        return node

    def tree(self, items: int, schema: int, payload: int) -> Tree:
        parents, keys = zip(*sorted(self.keys), strict=True)
        width = 8 * (max(map(len, keys)) // 8 + 1)
        return Tree(
            first_keys=np.searchsorted(parents, np.arange(len(self.nodes) + 2)),
            key_words=np.array(keys, f"S{width}").view("<i8").reshape(len(keys), -1),
            key_lengths=np.array(list(map(len, keys))),
            children=np.array([self.keys[each] for each in sorted(self.keys)]),
            items=items,
            schema=schema,
            payload=payload,
            most_events=limits.EVENTS_PER_RECORD,
            has_only_plain_keys=all(32 <= byte < 127 and byte not in b'"\\/' for key in keys for byte in key),
        )


class CompiledReader:
    """It reads the paths of `plain`."""

    def __init__(self, plain: DocumentReader) -> None:
        paths = _Paths()

        def node_of(route: Route) -> int:
            return paths.add(ITEM if route.starts_at_item else ROOT, route.steps)

        self._options = {role: list(map(node_of, routes)) for role, routes in plain.routes.items()}
        items = paths.add(ROOT, plain.steps_to_items) if plain.steps_to_items else UNMAPPED
        envelope = [paths.add(ROOT, [key]) if plain.unwraps else UNMAPPED for key in ("schema", "payload")]
        self._tree = paths.tree(items, *envelope)
        self._nodes = len(paths.nodes) + 1
        self._passed_nodes = sorted({items, *(parent for parent, _ in paths.keys)} - {UNMAPPED, ROOT})
        # Records that hold several events need more rows than there are records.
        self._further_rows = 0

    def read(self, packed: Packed, numbers: Ints, into: RawEvents) -> Ints:
        """Adds the events of the records, which have those `numbers`. Returns the positions of those it left."""
        data = np.frombuffer(packed.data, np.uint8)
        spans, records, declined = self._scan(data, packed)
        for node in self._passed_nodes:
            starts, ends = spans[:, node].T
            is_text = (ends > 0) & (data[starts] == ord('"'))
            declined[records[is_text & _MAY_HOLD_JSON[data[starts + 1]]]] = True
        if declined.any():
            is_kept = ~declined[records]
            spans, records = spans[is_kept], records[is_kept]
        into.add(numbers[records], dict(self._columns(packed.data, spans)))
        return np.flatnonzero(declined)

    def _scan(self, data: Bytes, packed: Packed) -> tuple[Ints, Ints, Bools]:
        parents = np.empty(limits.NESTING, np.int64)
        # To the scan, an oversized record is an empty one.
        ends = np.where(packed.ends - packed.starts > limits.RECORD_BYTES, packed.starts, packed.ends)
        while True:
            room = len(packed) + self._further_rows + 1
            spans, records = np.empty((room, self._nodes, 2), np.uint32), np.empty(room, np.int64)
            declined = np.zeros(len(packed), bool)
            rows = scan(data, packed.starts, ends, self._tree, spans, records, declined, parents)
            if rows != NO_ROOM:
                self._further_rows = 2 * max(rows - len(packed), 0)
                return spans[:rows], records[:rows], declined
            self._further_rows = 2 * room

    def _columns(self, data: bytes, spans: Ints) -> Iterator[tuple[str, Tokens]]:
        """Each role that some row has a value for. Of `a | b`, it chooses as `documents.first_given` does."""
        first_bytes = np.frombuffer(data, np.uint8)
        is_present: Any = spans.reshape(len(spans), 2 * self._nodes).view(np.uint64).any(axis=0)
        for role, options in self._options.items():
            starts = lengths = np.zeros(len(spans), np.int64)
            for node in filter(is_present.__getitem__, options):
                own_starts, own_ends = spans[:, node].T.astype(np.int64)
                is_given = (own_ends > 0) & (first_bytes[own_starts] != ord("n"))
                if lengths.any():
                    is_given &= (lengths == 0) | ((lengths == len('""')) & (first_bytes[starts] == ord('"')))
                starts = np.where(is_given, own_starts, starts)
                lengths = np.where(is_given, own_ends - own_starts, lengths)
            if lengths.any():
                yield role, Tokens.of_role(role, data, starts, lengths)
