"""A mapping for each topic, with what is doubtful about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import yaml

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.formats import parser_for
from betastream.events.interpret import RawEvents
from betastream.events.propose import roles
from betastream.events.propose.fields import Field, fields_of
from betastream.events.propose.kinds import Kinds, find_kinds
from betastream.events.rules import Rules
from betastream.settings import Mapping, Settings
from betastream.settings.mapping import alternatives

_PRESETS = ("snowplow", "ga4", "segment")
# Each dimension multiplies the cells that the store keeps.
_MOST_DIMENSIONS = 2
# Shorter ids, such as a producer's own numbering, may agree by chance.
_LONG_ID = 8


@dataclass
class Proposal:
    """For one topic."""

    keys: dict[str, Any] = field(default_factory=dict)
    """Those of the mapping."""
    doubts: list[str] = field(default_factory=list)
    impression_ids: list[tuple[Field, set[str]]] = field(default_factory=list)
    """The fields that could be the impression id, with the impressions' values."""
    click_ids: list[tuple[Field, set[str]]] = field(default_factory=list)
    guessed_ad: Field | None = None


def propose(samples: dict[str, Sequence[bytes | None]], settings: Settings) -> dict[str, Proposal]:
    """From each topic's record values. Of `settings`, only each topic's format and the registry are used."""
    proposals = {topic: _for_topic(topic, records, settings) for topic, records in samples.items()}
    _choose_impression_ids(list(proposals.values()))
    dimensions = list(dict.fromkeys(name for each in proposals.values() for name in each.keys.get("segments", ())))
    for proposal in proposals.values():
        keys = proposal.keys
        likely = keys.pop("segments", {})
        if segments := {name: likely[name] for name in dimensions[:_MOST_DIMENSIONS] if name in likely}:
            keys["segments"] = segments
        # A click that can be joined needs no ad of its own, and is better off without a guessed one.
        needs_ad = proposal.impression_ids or "impression_id" not in keys or "type" in keys
        if proposal.guessed_ad and needs_ad:
            keys["ad"] = proposal.guessed_ad.path
            proposal.doubts.append(f"It is a guess that {keys['ad']} names the ad.")
        if (proposal.impression_ids or proposal.click_ids) and "ad" not in keys and "impression_id" not in keys:
            proposal.doubts.append("No field was found that names the ad, so its events will not count without one.")
    return proposals


def as_yaml(proposals: dict[str, Proposal]) -> str:
    """The setting `mappings`, with the doubts as comments."""
    lines = ["mappings:"]
    for topic, proposal in proposals.items():
        block = yaml.safe_dump({topic: proposal.keys}, sort_keys=False, allow_unicode=True, width=116)
        lines += [f"  # {doubt}" for doubt in proposal.doubts] + [f"  {line}" for line in block.splitlines()]
    return "\n".join(lines)


def _reads(keys: dict[str, Any], records: Sequence[bytes | None], settings: Settings) -> bool:
    mapping = Mapping(**keys)
    raw = RawEvents(Rules(mapping))
    Decoder(raw.rules, parser_for(mapping, settings)).read(records, 0, raw)
    return not raw.interpret().reason.all()


def _for_topic(topic: str, records: Sequence[bytes | None], settings: Settings) -> Proposal:
    mapping = settings.mapping_for(topic)
    base = {"format": mapping.format} if mapping.needs_registry else {}
    for preset in _PRESETS:
        if _reads({"preset": preset} | base, records, settings):
            return Proposal({"preset": preset} | base)
    fields, events = fields_of(records, parser_for(Mapping(**base), settings))
    kinds = find_kinds(topic, fields, events) if events else None
    if kinds is None:
        if not any(records):
            return Proposal(base, ["It has no records yet, so this is the default mapping."])
        if _reads(base, records, settings):
            return Proposal(base)
        problem = "Nothing tells its impressions from its clicks" if events else "Its records are not of its format"
        return Proposal(base, [f"{problem}; docs/events.md says how to map them."])
    proposal = Proposal(base | kinds.keys, kinds.doubts)
    _add_roles(proposal, fields, kinds)
    return proposal


def _add_roles(proposal: Proposal, fields: list[Field], kinds: Kinds) -> None:
    # Other events' fields say nothing about ads. Impressions and clicks may each have their own path for a role.
    groups = [each for each in (kinds.impressions, kinds.clicks) if each]
    taken = {kinds.keys.get("type"), kinds.keys.get("click")}
    chosen: dict[str, list[str]] = {"ad": [], "campaign": [], "time": []}
    for group in groups:
        own = [each for each in fields if each.share_of(group) > 0.5 and each.path not in taken]
        ad = next((each for each in own if each.path in chosen["ad"]), None) or roles.find_ad(own)
        at = roles.find_time(own)
        if (weight := roles.find_weight(own)) and "impressions" not in kinds.keys:
            proposal.keys |= {"impressions": weight.path, "clicks": weight.path}
        for role, found in zip(chosen, (ad, roles.find_campaign(own), at), strict=True):
            chosen[role] += [found.path] if found and found.path not in chosen[role] else []
        # Only the ad's own array can be gone through.
        array = chosen["ad"][0].partition("[]")[0] + "[]" if chosen["ad"] else "[]"
        own = [each for each in own if each is not ad and ("[]" not in each.path or each.path.startswith(array))]
        if not chosen["ad"] and not proposal.guessed_ad:
            proposal.guessed_ad = ad = roles.guess_ad([each for each in own if each is not at])
        unique = [each for each in roles.unique_ids(own, group, ad) if each is not at]
        if event_id := roles.find_event_id(unique):
            proposal.keys["event_id"] = event_id.path
        if group is kinds.impressions:
            proposal.impression_ids = _with_ids(unique, group)
            segments = roles.find_segments([each for each in own if each is not ad])
            proposal.keys["segments"] = {name: each.path for name, each in segments.items()}
        else:
            proposal.click_ids = _with_ids([each for each in own if each is not at], group)
    if chosen["ad"]:
        proposal.guessed_ad = None
    # All paths of a mapping must go through one array.
    arrays = [path.partition("[]")[0] for paths in chosen.values() for path in paths if "[]" in path]
    for role, paths in chosen.items():
        if usable := [path for path in paths if "[]" not in path or path.startswith(f"{arrays[0]}[]")]:
            proposal.keys[role] = " | ".join(usable)


def _with_ids(fields: list[Field], events: set[int]) -> list[tuple[Field, set[str]]]:
    return [(each, {each.ids[event] for event in each.ids.keys() & events}) for each in fields]


def _shared_id(shown: Proposal, clicked: Proposal) -> tuple[str, str] | None:
    """The paths of an impression id in one topic's impressions and in another's clicks, or the same one's."""
    matches = []
    for (own, values), (other, click_values) in product(shown.impression_ids, clicked.click_ids):
        shared, rank = values & click_values, roles.id_rank(own)
        are_alike = shared and (rank or roles.id_rank(other) or min(map(len, shared)) >= _LONG_ID)
        if are_alike or (rank and rank == roles.id_rank(other)):
            matches.append(((bool(shared), rank, len(shared)), (own.path, other.path)))
    return max(matches)[1] if matches else None


def _choose_impression_ids(proposals: list[Proposal]) -> None:
    """An impression's id is the one that clicks repeat, in whichever topic they are, or that both name so."""
    for pair in product(proposals, repeat=2):
        for proposal, path in zip(pair, _shared_id(*pair) or (), strict=False):
            known = alternatives(proposal.keys.get("impression_id", path))
            proposal.keys["impression_id"] = " | ".join(dict.fromkeys([*known, path]))
