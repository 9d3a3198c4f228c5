"""The Lua scripts. Each is joined from files in lua/, with the keys and the formats that Python defines."""

import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha1
from importlib.resources import files
from typing import Any

import redis

from betastream.store import byte_formats, marks, sightings
from betastream.store.keys import FORMAT, KEYS, Shard

_CONSTANTS = {"FORMAT": FORMAT, **byte_formats.LUA_CONSTANTS, **sightings.LUA_CONSTANTS, **marks.LUA_CONSTANTS}
_CONSTANT = re.compile(rf"\b({'|'.join(_CONSTANTS)})\b")
_PER_AD_KEYS = [
    f"{{key = {name.upper()}, field = '{key.ad_field.name}', survives_reset = {str(key.survives_reset).lower()}}}"
    for name, key in KEYS.items()
    if key.ad_field
]


@dataclass(frozen=True)
class Script:
    """A script that works on one shard."""

    parts: tuple[str, ...]
    """The names of its files, each after those that it needs."""
    flags: str = ""
    further_keys: tuple[str, ...] = ()

    @cached_property
    def source(self) -> str:
        key_names = [name.upper() for name in (*KEYS, *self.further_keys)]
        # With the #!lua line, Redis refuses a writing script before it starts if memory is full or it is a replica.
        header = [
            f"#!lua flags={self.flags}" if self.flags else "#!lua",
            f"local {', '.join(key_names)} = unpack(KEYS)",
            f"local PER_AD_KEYS = {{{', '.join(_PER_AD_KEYS)}}}",
        ]
        folder = files(__package__) / "lua"
        bodies = [(folder / f"{part}.lua").read_text(encoding="utf-8") for part in self.parts]
        # Lua allows a script only 200 local names, so the constants are written out where they are used.
        return _CONSTANT.sub(lambda name: repr(_CONSTANTS[name[0]]), "\n".join(header + bodies))

    @cached_property
    def digest(self) -> str:
        return sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def run(self, client: redis.Redis, shard: Shard, *arguments: Any) -> Any:
        """Sends the source only if Redis does not know it, as after a restart."""
        keys = [*shard.all_keys(), *map(shard.key, self.further_keys)]
        try:
            return client.evalsha(self.digest, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:
            return client.eval(self.source, len(keys), *keys, *arguments)


APPLY = Script(
    (
        *("tally", "calendar", "history", "ads", "cells", "measures", "retract"),
        *("sightings", "verdicts", "expiry", "clicked_ids", "join"),
        *("erase", "watermark", "progress", "apply"),
    )
)
# Erasing must work when Redis is full.
APPLY_WHEN_FULL = Script(APPLY.parts, "allow-oom")
IMPORT_IDS = Script(("tally", "sightings", "expiry", "restore", "import"))
REPORT = Script(("report",), "allow-oom")
JOURNAL = Script(("journal",), "allow-oom")
CREATE = Script(("create",))
READ = Script(("read",), "no-writes")
READ_CELLS = Script(("read_cells",), "no-writes")
ADMIT = Script(("admit",))
CLAIM = Script(("claim",))
SCAN = Script(("scan",), "no-writes")
NOW = Script(("now",), "no-writes")
