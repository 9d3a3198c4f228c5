"""Why an event was not counted."""

from enum import IntEnum, auto


class Reason(IntEnum):
    """0 is left free to mean accepted."""

    # Passed over on purpose.
    tombstone = auto()
    other_type = auto()
    duplicate = auto()
    orphan = auto()
    before_start = auto()
    dropped = auto()
    # Rejected.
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
    # Rejected by the store's scripts.
    too_many_ads = auto()
    too_many_campaigns = auto()
    # The event counts; only this one value is rejected.
    bad_measure = auto()
    negative_measure = auto()
    bad_impression_id = auto()

    @property
    def is_rejection(self) -> bool:
        return self > Reason.dropped

    @property
    def spares_event(self) -> bool:
        """Whether the event counts all the same, without the value that was at fault."""
        return self >= Reason.too_many_campaigns


class Unreadable(Exception):
    """Raised for a whole record."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class SchemaUnavailable(Exception):
    """The registry cannot be asked now. The record is not at fault, so it must be read again later."""
