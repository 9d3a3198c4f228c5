"""What comes twice in one file: copies of an event, and one ad's name in several campaigns."""

import numpy as np

from betastream.events.copies import identified
from betastream.events.event_table import NO_AD, Events
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason


class Repeats:
    """Is shown a file's events a chunk at a time."""

    def __init__(self) -> None:
        self._event_keys: set[bytes] = set()
        self._campaign_of: dict[str, str] = {}
        self.some_lack_campaign = False
        self.shared_name = ""
        """The first ad that `note_campaigns` saw in a second campaign."""

    def mark_copies(self, events: Events, raw: RawEvents) -> None:
        """Gives the reason `duplicate` to each event whose event id has come before."""
        if "event_id" in raw.roles:
            rows, keys = identified(events, raw.rules.mapping)
            for row, key in zip(rows, map(bytes, keys), strict=True):
                if key in self._event_keys:
                    events.reason[row] = Reason.duplicate
                self._event_keys.add(key)

    def note_campaigns(self, events: Events) -> None:
        named = (events.ad != NO_AD) & (np.array(events.campaigns, dtype=object) != "")[events.campaign]
        self.some_lack_campaign |= bool(((events.ad != NO_AD) & ~named).any())
        pairs = np.unique(events.ad[named].astype(np.int64) * len(events.campaigns) + events.campaign[named])
        for ad, campaign in zip(*divmod(pairs, len(events.campaigns)), strict=True):
            name, campaign_name = events.ads[ad], events.campaigns[campaign]
            if self._campaign_of.setdefault(name, campaign_name) != campaign_name:
                self.shared_name = self.shared_name or name
