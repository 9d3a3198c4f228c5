"""Proposes a mapping from a sample of each topic's records, by the names of their fields and by their values."""
