"""The series for Prometheus. Each one's name is written out in full, so that a search finds it."""
