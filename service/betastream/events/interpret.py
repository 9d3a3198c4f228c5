"""What raw field values mean. Streams and files both come through here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from time import time_ns
from typing import Any

import numpy as np

from betastream.events import amounts
from betastream.events.amounts import Amounts
from betastream.events.columns import Column, Odd
from betastream.events.event_table import NO_AD, Events
from betastream.events.ids import join_key, read_ids, read_impression_ids
from betastream.events.observations import observations
from betastream.events.reasons import Reason
from betastream.events.rules import Kind, Rules, matches, read_count, read_flag, read_number
from betastream.events.times import TimeReader
from betastream.settings import limits
from betastream.stats.arrays import Bools, Floats, Ints, Objects, objects


@dataclass
class RawEvents:
    """Collects values by role, a slice of rows at a time, then interprets them all at once."""

    rules: Rules
    size: int = 0
    roles: set[str] = field(default_factory=set)
    """Those that some record has."""
    _columns: defaultdict[str, Column] = field(default_factory=lambda: defaultdict(Column))
    _records: list[Ints] = field(default_factory=list)
    _times: list[tuple[int, Floats]] = field(default_factory=list)
    _impression_ids: list[tuple[int, list[Any]]] = field(default_factory=list)
    _unreadable: dict[int, Reason] = field(default_factory=dict)

    def add(self, records: Ints, values: dict[str, Iterable[Any]]) -> None:
        """One row for each of `records`. A role that is left out is missing in all of them."""
        mapping = self.rules.mapping
        self.roles.update(values)
        for role, column in values.items():
            # These two are different in nearly every row, so coding them would save nothing.
            if role == "time":
                self._times.append((self.size, TimeReader(mapping.time_format, mapping.time_zone).read(column)))
            elif role == "impression_id":
                self._impression_ids.append((self.size, list(column)))
            else:
                self._columns[role].put(self.size, column)
        self._records.append(records)
        self.size += len(records)

    @property
    def joins(self) -> bool:
        return bool(self._impression_ids)

    @property
    def distinct_values(self) -> int:
        return max(map(len, self._columns.values()), default=0)

    def add_unreadable(self, reasons: dict[int, Reason]) -> None:
        """One row for each record that gave no values."""
        self._unreadable.update(enumerate(reasons.values(), self.size))
        self.add(np.fromiter(reasons, np.intp, len(reasons)), {})

    def interpret(self, record_time_ms: Floats | None = None) -> Events:
        """`record_time_ms` is each record's Kafka time. The first thing found wrong with a row is its reason."""
        record = np.concatenate([np.zeros(0, np.intp), *self._records])
        reason = np.zeros(self.size, dtype=np.int8)
        reason[list(self._unreadable)] = list(self._unreadable.values())
        for path, patterns in self.rules.mapping.drop.items():
            _note(reason, self._read(f"drop:{path}", partial(matches, patterns)), Reason.dropped)
        impressions, clicks, single, _ = self._amounts(reason)
        flaw = np.zeros(self.size, dtype=np.int8)
        one_impression = single | (impressions <= 1)
        joinable, impression_id = self._join_ids(one_impression & (impressions + clicks > 0), flaw)
        ads, ad = self._ads(reason)
        if (nameless := ad == NO_AD).any():
            _note(reason, nameless & ~(joinable & (impressions == 0)), Reason.no_ad_id)
            _note(reason, nameless & (self.rules.join != "all"), Reason.click_without_ad)
        campaigns, campaign = self._campaigns(reason)
        time, own_time = self._event_times(None if record_time_ms is None else record_time_ms[record], reason)
        observed = self._observations(impressions, clicks, single, ad, flaw)
        events = Events(
            ads,
            campaigns,
            record,
            reason,
            ad,
            campaign,
            time,
            impressions,
            clicks,
            own_time,
            joinable,
            impression_id,
            flaw,
            self.rules.measures,
            observed,
        )
        return events if (record[1:] >= record[:-1]).all() else events[np.argsort(record, kind="stable")]

    def _read(self, role: str, meaning: Any) -> Any:
        return self._columns[role].read(meaning, self.size)

    def _observations(
        self, impressions: Floats, clicks: Floats, single: Bools, ad: Ints, flaw: Ints
    ) -> dict[str, Floats]:
        found = {}
        for name, measure in self.rules.measures.items():
            own = {"impression": impressions, "click": clicks}.get(measure.event.lower())
            fed = single & (self._read("type", partial(self.rules.feeds, measure)) if own is None else own > 0)
            value = self._read(f"measure:{name}", read_number)
            exposure = self._read(f"exposure:{name}", read_number)
            found[name], why = observations(measure, value, exposure, fed, ~single, ad != NO_AD)
            _note(flaw, why > 0, why)
        return found

    def _amounts(self, reason: Ints) -> Amounts:
        kind = self._read("type", self.rules.kind)
        _note(reason, kind == Kind.OTHER, Reason.other_type)
        if all(self._columns[role].is_empty for role in ("impressions", "clicks", "click")):
            found = amounts.by_type_alone(kind)
        else:
            flag = self._read("click", read_flag)
            is_event = (kind != Kind.MISSING) | ~np.isnan(flag)
            impressions = self._stated_count("impressions", is_event)
            if self.rules.mapping.impressions == self.rules.mapping.clicks:
                found = amounts.with_weight(kind, impressions, flag)
            else:
                clicks = self._stated_count("clicks", is_event)
                found = amounts.with_counts(kind, impressions, clicks, flag, self.rules.is_table)
        _note(reason, np.True_, found.reason)
        return found

    def _stated_count(self, role: str, is_event: Bools) -> Floats:
        """On a single event, a field that is unset, or that holds a list or an object, is no count."""
        odd = self._read(role, lambda value: isinstance(value, Odd))
        return np.where(odd & is_event, np.nan, self._read(role, read_count))

    def _join_ids(self, single: Bools, flaw: Ints) -> tuple[Bools, Objects]:
        if not self._impression_ids:
            return np.zeros(self.size, dtype=bool), np.broadcast_to(objects([""]), self.size)
        ids = np.full(self.size, "", dtype=object)
        for start, values in self._impression_ids:
            texts, unusable = read_impression_ids(values)
            rows = slice(start, start + len(texts))
            ids[rows] = objects(texts)
            _note(flaw[rows], single[rows] & unusable, Reason.bad_impression_id)
        return single & ids.astype(bool), ids

    def _ids(self, role: str, reason: Ints) -> tuple[list[str], Ints]:
        column = self._columns[role]
        texts, problems = read_ids(["", *column.distinct()[1:]])
        codes = column.codes(self.size)
        if problems.any():
            _note(reason, np.True_, problems[codes])
        return texts, codes

    def _ads(self, reason: Ints) -> tuple[Objects, Ints]:
        parts = [self._ids(f"ad:{index}", reason) for index in range(len(self.rules.mapping.ad))]
        texts, codes = parts[0]
        if len(parts) > 1:
            for part_texts, part_codes in parts[1:]:
                _, rows, codes = np.unique(codes * len(part_texts) + part_codes, return_index=True, return_inverse=True)
            keys = zip(*(objects(part_texts)[part_codes[rows]] for part_texts, part_codes in parts), strict=True)
            texts, problems = read_ids(["", *(join_key(list(key)) for key in keys)])
            codes = codes + 1
            _note(reason, np.True_, problems[codes])
        elif texts[1:] == self._columns["ad:0"].distinct()[1:] and texts.count("") == 1:
            return objects(texts[1:]), codes + NO_AD
        # Different raw values can be one id, such as 7 and "7". The empty text comes first and becomes NO_AD.
        index = {text: position for position, text in enumerate(dict.fromkeys(texts), NO_AD)}
        return objects(list(index)[1:]), np.array([index[text] for text in texts])[codes]

    def _campaigns(self, reason: Ints) -> tuple[list[str], Ints]:
        texts, codes = self._ids("campaign", reason)
        names, index = np.unique(objects(texts), return_inverse=True)
        return names.tolist(), index[codes]

    def _event_times(self, kafka_ms: Floats | None, reason: Ints) -> tuple[Floats, Bools]:
        """Each event's time, and whether that is its own and not Kafka's."""
        time = np.zeros(self.size)
        for start, part in self._times:
            time[start : start + len(part)] = part
        _note(reason, np.isnan(time), Reason.bad_time)
        if kafka_ms is None:
            return time, time > 0
        # A clock that runs ahead would make every later event look old, so such a time gives way to Kafka's.
        # That often comes from the same clock; only then is this machine's clock used.
        now_ms = time_ns() // 1_000_000
        unborn = kafka_ms > now_ms + limits.FUTURE_MS
        kafka_ms = np.where(unborn, now_ms, kafka_ms) if unborn.any() else kafka_ms
        if (unstamped := kafka_ms <= 0).any():
            kafka_ms = np.where(unstamped, np.minimum(time, now_ms), kafka_ms)
        own_time = (time > 0) & (time <= kafka_ms + limits.FUTURE_MS)
        return np.where(own_time, time, kafka_ms), own_time


def _note(reason: Ints, wrong: Any, why: Reason | Ints) -> None:
    if np.any(wrong):
        np.copyto(reason, why, where=wrong & (reason == 0), casting="unsafe")
