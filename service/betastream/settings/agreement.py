"""The settings that all processes on one store must share, as fingerprints that they can compare."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from betastream.settings.schema import SCORING_SETTINGS, Settings

Fingerprints = dict[str, str]
"""A short hash of each setting's value, by the setting's name."""


def worker_fingerprints(settings: Settings) -> Fingerprints:
    """The settings that decide how events are counted, which each worker reports to the store."""
    own: dict[str, Any] = {"topics": sorted(settings.topics), "join": settings.join}
    own["history.days"] = settings.history.days
    for topic in settings.topics:
        # A mapping is the same whether it came from a preset or was written out.
        own[f"mappings.{topic}"] = dict(settings.mapping_for(topic)) | {"preset": None}
    return _fingerprints(settings, own)


def replica_fingerprints(settings: Settings) -> Fingerprints:
    """The settings that decide how ads are scored, which each replica of `serve` reports to the store."""
    return _fingerprints(settings, {name: getattr(settings, name) for name in SCORING_SETTINGS})


def _fingerprints(settings: Settings, own: dict[str, Any]) -> Fingerprints:
    shared = {
        "measures": settings.measures,
        "store.max_ads": settings.store.max_ads,
        "store.max_campaigns": settings.store.max_campaigns,
        "store.max_cells": settings.store.max_cells,
        "store.max_segment_values": settings.store.max_segment_values,
        "join.max_ids": settings.join.max_ids,
    }
    texts = {name: json.dumps(value, sort_keys=True, default=_plain) for name, value in (shared | own).items()}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in texts.items()}


def _plain(value: Any) -> Any:
    """Gives JSON a form for what it lacks one for: a section becomes its keys and values, and anything else text."""
    return dict(value) if isinstance(value, Iterable) else str(value)


def disagreements(by_process: dict[str, Fingerprints]) -> dict[str, list[list[str]]]:
    """For each setting that differs, the names of the processes, grouped by the value that they have."""
    groups: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for process, fingerprints in sorted(by_process.items()):
        for name, fingerprint in fingerprints.items():
            groups[name][fingerprint].append(process)
    return {name: list(by_value.values()) for name, by_value in sorted(groups.items()) if len(by_value) > 1}
