"""What raw field values mean. Streams and files both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from time import time_ns
from typing import Any

import numpy as np

from betastream.events import amounts
from betastream.events.amounts import Amounts
from betastream.events.columns import Coded, Column, Odd, RawColumn, coded
from betastream.events.event_table import NO_AD, Events, blank
from betastream.events.ids import DIGEST_BYTES, digests, join_key, read_ids, read_impression_ids
from betastream.events.observations import observations
from betastream.events.reasons import Reason
from betastream.events.rules import Kind, Rules, matches, read_count, read_flag, read_number
from betastream.events.segments import read_segments
from betastream.events.times import TimeReader
from betastream.settings import limits
from betastream.stats.arrays import Bools, Floats, Ints, Objects, objects


class _Columns(dict[str, Column]):
    def __missing__(self, role: str) -> Column:
        return self.setdefault(role, Column(role))


@dataclass
class RawEvents:
    """Collects raw values by role, a slice of rows at a time, and then interprets them all at once.

    A role is one part of an event, such as "time" or "ad:0"; `Mapping.fields` lists them. A row is one event, and a
    record may give several. The readers call `add`, and whoever owns the batch calls `interpret`.
    """

    rules: Rules
    size: int = 0
    roles: set[str] = field(default_factory=set)
    """The roles that some record has."""
    _columns: dict[str, Column] = field(default_factory=_Columns)
    _records: list[Ints] = field(default_factory=list)
    _times: list[tuple[int, Floats]] = field(default_factory=list)
    _impression_ids: list[tuple[int, Coded]] = field(default_factory=list)
    _event_ids: list[tuple[int, Coded]] = field(default_factory=list)
    _unreadable: dict[int, Reason] = field(default_factory=dict)

    def add(self, records: Ints, values: Mapping[str, RawColumn]) -> None:
        """Adds one row for each entry of `records`, which is the number of the record that the row came from.

        `values` has a column for each role. A role that is left out is missing in all of these rows.
        """
        self.roles.update(values)
        for role, column in values.items():
            if role == "time":
                self._times.append((self.size, self._times_ms(column)))
            elif role == "impression_id":
                self._impression_ids.append((self.size, coded(role, column)))
            elif role == "event_id":
                self._event_ids.append((self.size, coded(role, column)))
            else:
                self._columns[role].put(self.size, column)
        self._records.append(records)
        self.size += len(records)

    def _times_ms(self, column: RawColumn) -> Floats:
        mapping = self.rules.mapping
        if not isinstance(column, list | Coded) and mapping.takes_iso_times:
            minutes, later_ms = column.without_seconds()
            column = coded("time", minutes)._replace(later_ms=later_ms)
        times = coded("time", column)
        times_ms = TimeReader(mapping.time_format, mapping.time_zone).read(times.distinct)[times.codes]
        return times_ms if times.later_ms is None else np.where(times_ms > 0, times_ms + times.later_ms, times_ms)

    @property
    def joins(self) -> bool:
        """Whether some rows have a field for the impression id, so that they may go through the join."""
        return bool(self._impression_ids)

    def distinct_bytes(self, least_each: int) -> int:
        """Roughly what the distinct values in all columns take, by which a batch estimates its memory."""
        return sum(column.distinct_bytes(least_each) for column in self._columns.values())

    def add_unreadable(self, reasons: dict[int, Reason]) -> None:
        """Adds one row for each record that gave no values, so that it is tallied. The keys are record numbers."""
        self._unreadable.update(enumerate(reasons.values(), start=self.size))
        records = np.fromiter(reasons, np.intp, len(reasons))
        self.add(records, values={})

    def interpret(self, record_time_ms: Floats | None = None) -> Events:
        """The rows as events, in the order of their records. A bad row is kept, with the Reason that it is bad.

        `record_time_ms` is each record's Kafka time; a file has none. The steps below write what they find wrong into
        `reason`, which leaves the event out, or `flaw`, which leaves out one value. The first thing found stays.
        """
        record = np.concatenate([np.zeros(0, np.intp), *self._records])
        reason = np.zeros(self.size, dtype=np.int8)
        flaw = np.zeros(self.size, dtype=np.int8)
        reason[list(self._unreadable)] = list(self._unreadable.values())
        self._note_dropped(reason)

        kind = self._kinds()
        _note(reason, kind == Kind.OTHER, Reason.other_type)
        # A retraction is read as the click that it takes back.
        is_retraction = kind == Kind.RETRACTION
        impressions, clicks, single, _ = self._amounts(np.where(is_retraction, Kind.CLICK, kind), reason)
        # An impression id names one impression, so it means nothing on totals of several.
        one_impression = single | (impressions <= 1)
        may_join = one_impression & (impressions + clicks > 0)
        joinable, impression_id = self._join_ids(may_join, flaw)
        retracted = clicks * is_retraction if is_retraction.any() else blank(np.zeros(1), self.size)
        impressions[is_retraction] = clicks[is_retraction] = 0
        # A row that states 0 clicks takes nothing back, and must not count as an event of its ad either.
        _note(reason, is_retraction & (retracted == 0), Reason.other_type)

        ads, ad = self._ads(reason)
        nameless = ad == NO_AD
        if nameless.any():
            # A click needs no ad of its own if the join can give it the ad of its impression.
            joinable_click = joinable & (impressions == 0)
            _note(reason, nameless & ~joinable_click, Reason.no_ad_id)
            if self.rules.join != "all":
                _note(reason, nameless, Reason.click_without_ad)
        campaigns, campaign = self._campaigns(reason)
        dimensions = {name: self._columns[f"segment:{name}"] for name in self.rules.mapping.segments}
        segments, segment = read_segments(dimensions, self.size)

        kafka_ms = None if record_time_ms is None else record_time_ms[record]
        time_ms, own_time = self._event_times(kafka_ms, reason)
        observed = self._observations(impressions, clicks, single, ad, flaw)
        events = Events(
            ads=ads,
            campaigns=campaigns,
            segments=segments,
            segment=segment,
            record=record,
            reason=reason,
            ad=ad,
            campaign=campaign,
            time_ms=time_ms,
            impressions=impressions,
            clicks=clicks,
            retracted=retracted,
            own_time=own_time,
            joinable=joinable,
            impression_id=impression_id,
            digest=_digests(impression_id, joinable),
            event_id=self._unique_ids(self._event_ids)[0],
            flaw=flaw,
            measures=self.rules.measures,
            observed=observed,
        )
        # Each reader adds the records that it could read, so rows may have arrived out of order.
        in_order = (record[1:] >= record[:-1]).all()
        return events if in_order else events[np.argsort(record, kind="stable")]

    def _kinds(self) -> Ints:
        kind: Ints = self._read("type", self.rules.kind)
        names_format = kind == Kind.AD_FORMAT
        if not names_format.any():
            return kind
        has_outcome = ~np.isnan(self._read("click", read_flag)) | ~np.isnan(self._read("impressions", read_count))
        return np.select([names_format & has_outcome, names_format], [Kind.MISSING, Kind.OTHER], kind)

    def _note_dropped(self, reason: Ints) -> None:
        for path, patterns in self.rules.mapping.drop.items():
            dropped = self._read(f"drop:{path}", partial(matches, patterns))
            _note(reason, dropped, Reason.dropped)

    def _read(self, role: str, meaning: Any) -> Any:
        return self._columns[role].read(meaning, self.size)

    def _observations(
        self, impressions: Floats, clicks: Floats, single: Bools, ad: Ints, flaw: Ints
    ) -> dict[str, Floats]:
        found = {}
        for name, measure in self.rules.measures.items():
            if measure.event.lower() == "impression":
                is_its_event = impressions > 0
            elif measure.event.lower() == "click":
                is_its_event = clicks > 0
            else:
                is_its_event = self._read("type", partial(self.rules.feeds, measure))
            value = self._read(f"measure:{name}", read_number)
            exposure = self._read(f"exposure:{name}", read_number)
            found[name], why = observations(
                measure, value, exposure, fed=single & is_its_event, totals=~single, has_ad=ad != NO_AD
            )
            _note(flaw, why > 0, why)
        return found

    def _amounts(self, kind: Ints, reason: Ints) -> Amounts:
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
                found = amounts.with_counts(kind, impressions, clicks, flag, in_table=self.rules.is_table)
        _note_each(reason, found.reason)
        return found

    def _stated_count(self, role: str, is_event: Bools) -> Floats:
        """On a single event, a field that is unset, or that holds a list or an object, is no count."""
        odd = self._read(role, lambda value: isinstance(value, Odd))
        return np.where(odd & is_event, np.nan, self._read(role, read_count))

    def _join_ids(self, may_join: Bools, flaw: Ints) -> tuple[Bools, Objects]:
        """Which rows go through the join, and each row's impression id, which is empty if it has none."""
        ids, unusable = self._unique_ids(self._impression_ids)
        if not self._impression_ids:
            return np.zeros(self.size, dtype=bool), ids
        _note(flaw, may_join & unusable, Reason.bad_impression_id)
        return may_join & ids.astype(bool), ids

    def _unique_ids(self, parts: list[tuple[int, Coded]]) -> tuple[Objects, Bools]:
        """Each row's impression id or event id, or empty text, and which rows have one that cannot be used."""
        ids = np.full(self.size, "", dtype=object) if parts else blank(objects([""]), self.size)
        unusable = np.zeros(self.size, dtype=bool)
        for start, (distinct, codes, _) in parts:
            texts, is_unusable = read_impression_ids(distinct)
            own_ids = objects(texts)[codes]
            rows = slice(start, start + len(own_ids))
            ids[rows], unusable[rows] = own_ids, is_unusable[codes]
        return ids, unusable

    def _ids(self, role: str, reason: Ints) -> tuple[list[str], Ints]:
        """The text of each of a role's distinct values, and each row's position among them. The first text is empty."""
        column = self._columns[role]
        given = column.distinct()[1:]
        texts, problems = read_ids(["", *given])
        codes = column.codes(self.size)
        if problems.any():
            _note_each(reason, problems[codes])
        return texts, codes

    def _ads(self, reason: Ints) -> tuple[Objects, Ints]:
        """The distinct ad ids, and each row's position among them, or NO_AD.

        The empty text has code 0 and is no ad. Leaving it out moves every code down by one, which makes its own NO_AD.
        """
        parts = [self._ids(f"ad:{index}", reason) for index in range(len(self.rules.mapping.ad))]
        if len(parts) > 1:
            texts, codes = _combined_ids(parts, reason, may_be_blank=self.rules.is_table and not self.joins)
        else:
            texts, codes = parts[0]
            # If no value had to be respelled, the texts are as distinct as the raw values were.
            unchanged = texts[1:] == self._columns["ad:0"].distinct()[1:]
            if unchanged and texts.count("") == 1:
                return objects(texts[1:]), codes + NO_AD
        # Different raw values can be one id, such as 7 and "7".
        distinct = list(dict.fromkeys(texts))
        positions = {text: position for position, text in enumerate(distinct, start=NO_AD)}
        position_by_code = np.array([positions[text] for text in texts])
        return objects(distinct[1:]), position_by_code[codes]

    def _campaigns(self, reason: Ints) -> tuple[list[str], Ints]:
        """The sorted campaign names, of which the first is empty, and each row's position among them."""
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
        in_future = kafka_ms > now_ms + limits.FUTURE_MS
        if in_future.any():
            kafka_ms = np.where(in_future, now_ms, kafka_ms)
        unstamped = kafka_ms <= 0
        if unstamped.any():
            kafka_ms = np.where(unstamped, np.minimum(time, now_ms), kafka_ms)
        own_time = (time > 0) & (time <= kafka_ms + limits.FUTURE_MS)
        return np.where(own_time, time, kafka_ms), own_time


def _digests(impression_ids: Objects, joinable: Bools) -> Ints:
    if joinable.all():
        return digests(impression_ids.tolist())
    found: Ints = blank(np.zeros((1, DIGEST_BYTES), np.uint8), len(joinable))
    if joinable.any():
        found = found.copy()
        found[joinable] = digests(impression_ids[joinable].tolist())
    return found


def _combined_ids(parts: list[tuple[list[str], Ints]], reason: Ints, may_be_blank: bool) -> tuple[list[str], Ints]:
    """Joins the fields of an ad's key. Each part, and the result, is texts and codes as `RawEvents._ids` gives them.

    Unless some parts `may_be_blank`, a key that lacks one names no ad.
    """
    _, codes = parts[0]
    for part_texts, part_codes in parts[1:]:
        pair_codes = codes * len(part_texts) + part_codes
        _, example_rows, codes = np.unique(pair_codes, return_index=True, return_inverse=True)
    columns = [objects(part_texts)[part_codes[example_rows]] for part_texts, part_codes in parts]
    is_given = any if may_be_blank else all
    keys = [join_key(key) if is_given(key) else "" for key in zip(*columns, strict=True)]
    texts, problems = read_ids(["", *keys])
    # The empty text was put first, which moves every key up by one.
    codes = codes + 1
    _note_each(reason, problems[codes])
    return texts, codes


def _note(reason: Ints, wrong: Any, why: Reason | Ints) -> None:
    """Writes `why` into `reason` for the rows that are `wrong` and have no reason yet."""
    if np.any(wrong):
        np.copyto(reason, why, where=wrong & (reason == 0), casting="unsafe")


def _note_each(reason: Ints, found: Ints) -> None:
    """Gives each row that has no reason yet its entry in `found`, which is 0 if nothing is wrong."""
    np.copyto(reason, found, where=reason == 0, casting="unsafe")
