"""Every setting, and how flags, variables and a file combine into them."""

from betastream.settings.mapping import Mapping
from betastream.settings.measure import Measure
from betastream.settings.schema import Join, Kafka, Settings
from betastream.settings.sources import load_settings

__all__ = ["Join", "Kafka", "Mapping", "Measure", "Settings", "load_settings"]
