"""The Lua scripts, each joined from the files in lua/."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha1
from importlib.resources import files
from typing import Any

import redis

from betastream.counts.record import HALF_LIVES_MS
from betastream.store import sightings
from betastream.store.keys import FORMAT, KEY_NAMES, RECORD_BYTES, Shard

_CONSTANTS = {"FORMAT": FORMAT, "RECORD_BYTES": RECORD_BYTES} | sightings.LUA_CONSTANTS


@dataclass(frozen=True)
class Script:
    parts: tuple[str, ...]
    flags: str = ""
    further_keys: tuple[str, ...] = ()

    @cached_property
    def source(self) -> str:
        # With the #!lua line, Redis refuses a writing script before it starts if memory is full or it is a replica.
        header = [
            f"#!lua flags={self.flags}" if self.flags else "#!lua",
            f"local {', '.join(name.upper() for name in KEY_NAMES + self.further_keys)} = unpack(KEYS)",
            f"local H1, H2, H3 = {', '.join(map(str, HALF_LIVES_MS))}",
            *(f"local {name} = {value!r}" for name, value in _CONSTANTS.items()),
        ]
        folder = files(__package__) / "lua"
        return "\n".join(header + [(folder / f"{part}.lua").read_text(encoding="utf-8") for part in self.parts])

    @cached_property
    def digest(self) -> str:
        return sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def run(self, client: redis.Redis, shard: Shard, *arguments: Any) -> Any:
        keys = [*shard.keys(), *map(shard.key, self.further_keys)]
        try:
            return client.evalsha(self.digest, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:
            return client.eval(self.source, len(keys), *keys, *arguments)


APPLY = Script(
    ("tally", "ads", "measures", "sightings", "verdicts", "expiry", "join", "erase", "watermark", "progress", "apply")
)
# Erasing must work when Redis is full.
APPLY_WHEN_FULL = Script(APPLY.parts, "allow-oom")
IMPORT_IDS = Script(("tally", "sightings", "expiry", "restore", "import"))
REPORT = Script(("report",), "allow-oom")
CREATE = Script(("create",))
READ = Script(("read",), "no-writes")
NOW = Script(("now",), "no-writes")
