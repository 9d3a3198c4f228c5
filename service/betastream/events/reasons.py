"""Why an event was not counted."""

from enum import IntEnum, auto


class Reason(IntEnum):
    """Why an event, or one of its values, was left out. Users see these names in the metrics and in `rejects`.

    Arrays of reasons use 0 to mean accepted. The order matters, since the groups are told apart by comparison.
    """

    # These events are skipped on purpose.
    tombstone = auto()
    other_type = auto()
    duplicate = auto()
    orphan = auto()
    before_start = auto()
    dropped = auto()
    # These events are rejected as they are read.
    oversized = auto()
    not_json = auto()
    undecodable = auto()
    too_deep = auto()
    not_an_object = auto()
    too_many_items = auto()
    no_type = auto()
    no_ad_id = auto()
    bad_id = auto()
    unencodable_id = auto()
    id_too_long = auto()
    bad_count = auto()
    negative_count = auto()
    count_too_large = auto()
    bad_time = auto()
    click_without_ad = auto()
    # The store's scripts find these two. With too many campaigns, the event counts without its campaign.
    too_many_ads = auto()
    too_many_campaigns = auto()
    # The event counts; only this one value is rejected.
    bad_measure = auto()
    negative_measure = auto()
    bad_impression_id = auto()

    @property
    def is_rejection(self) -> bool:
        """Whether something was wrong, as opposed to an event that is skipped on purpose."""
        return self > Reason.dropped

    @property
    def spares_event(self) -> bool:
        """Whether the event counts all the same, without the value that was at fault."""
        return self >= Reason.too_many_campaigns


class Unreadable(Exception):
    """A whole record gives no events. Parsers raise this, and `DocumentReader` adds the record with its `reason`."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class SchemaUnavailable(Exception):
    """The registry cannot be asked now. The record is not at fault, so it must be read again later."""
