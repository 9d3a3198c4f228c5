"""Exports and logs, read by the same rules as a stream."""
