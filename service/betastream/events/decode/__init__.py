"""The readers that find a mapping's fields in a record's bytes."""
