"""Counts, priors and settings in; estimates and flags out. The service and `analyze` share it."""
