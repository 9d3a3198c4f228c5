"""Follows edits to the file of settings while `serve` runs."""

import logging
import math
import re
import time
from pathlib import Path
from typing import Any

from betastream.runtime.errors import UserError
from betastream.settings.schema import SCORING_SETTINGS, Settings
from betastream.settings.sources import config_path, load_settings

log = logging.getLogger(__name__)
_LOOK_SECONDS = 1
_HAS_SETTING = re.compile(rb"^\s*[^#\s]", re.MULTILINE).search


class SettingsFile:
    """Where a command's settings came from. Making it loads them, and raises UserError if they are bad.

    The file's content is compared, and not its time or inode, so it does not matter how the file is replaced.
    """

    def __init__(self, config: Path | None, flags: dict[str, Any]) -> None:
        path = config_path(config)
        # A pipe can be read only once.
        self._path = path if path and path.is_file() else None
        self._flags = flags
        self._seen = self._applied = self._content()
        self._looked_at = -math.inf
        self.at_start = self._latest = load_settings(config, **flags)
        self.is_bad = False
        """Whether the file's latest edit was refused."""
        self.needing_restart: list[str] = []
        """The settings that were edited, and that only take effect at a start."""

    def edits(self) -> dict[str, Any]:
        """The new value of each scoring setting that has changed since the last call. It logs every edit."""
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return {}
        self._looked_at = time.monotonic()
        seen_before, self._seen = self._seen, self._content()
        # A file that is being written may be valid halfway, so it must stay the same between two looks.
        if self._seen != seen_before or self._seen == self._applied:
            return {}
        self._applied = self._seen
        return self._reload()

    def _content(self) -> bytes | None:
        try:
            return self._path.read_bytes() if self._path else None
        except OSError:
            return None

    def _reload(self) -> dict[str, Any]:
        try:
            if self._seen is not None and not _HAS_SETTING(self._seen):
                raise UserError("the file has no settings")
            edited = load_settings(self._path, **self._flags)
        except UserError as error:
            log.error("the edit to %s is refused, and the earlier settings stay: %s", self._path, error)
            self.is_bad = True
            return {}
        self.is_bad = False
        changed = [name for name in _differing(self._latest, edited) if name in SCORING_SETTINGS]
        self.needing_restart = [name for name in _differing(self.at_start, edited) if name not in SCORING_SETTINGS]
        self._latest = edited

        if changed:
            log.info("now using the new %s from %s", ", ".join(changed), self._path)
        if self.needing_restart:
            log.warning("the edit to %s in %s needs a restart", ", ".join(self.needing_restart), self._path)
        if not (changed or self.needing_restart):
            log.info("the edit to %s changes no setting; flags and variables win over the file", self._path)
        return {name: getattr(edited, name) for name in changed}


def _differing(one: Settings, other: Settings) -> list[str]:
    return [name for name, value in one if value != getattr(other, name)]
