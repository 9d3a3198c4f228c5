"""Live Bayesian click-through rates from Kafka, counted exactly once."""

from importlib.metadata import version

__version__ = version("betastream")
