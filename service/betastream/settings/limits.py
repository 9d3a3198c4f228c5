"""Fixed limits on input. docs/operations.md lists the main ones with those that can be configured."""

RECORD_BYTES = 1_048_576
# A workbook, or a JSON file that is not in lines, is read into memory whole.
WHOLE_FILE_BYTES = 256 << 20
NESTING = 256
ID_CHARACTERS = 256
EVENTS_PER_RECORD = 20_000
COUNT_PER_EVENT = 10**12
# An impression id is a placeholder once it has this many impressions of one ad, or more than this many events.
COPIES_PER_ID = 50
EVENTS_PER_ID = 500
# A retraction can find its click by the impression id for this long, and a copy of it is noticed for this long.
CLICK_MEMORY_DAYS = 7
RETRACTION_MEMORY_DAYS = 45
DIMENSIONS = 3
DIMENSION_CHARACTERS = 40
CELLS_PER_AD = 2_000
# A measure's value or exposure may be this large, and an exposure as small as its inverse.
MEASURE_SIZE = 1e15
# A time may be this far ahead of the clock that it is checked against.
FUTURE_MS = 5 * 60_000
# The store keeps this many of the latest rejected records, and this much of the shape of each.
REJECTS_KEPT = 1_000
REJECT_SHAPE_CHARACTERS = 1_000
SHARDS = 256
