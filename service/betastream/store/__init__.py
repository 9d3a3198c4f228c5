"""Everything kept in Redis. docs/storage.md describes the layout."""
