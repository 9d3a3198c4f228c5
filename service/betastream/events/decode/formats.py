"""Chooses how a topic's records are parsed."""

from betastream.events.decode.decoder import Decoder
from betastream.events.rules import Rules
from betastream.runtime.errors import UserError
from betastream.settings import Settings


def decoder_for(settings: Settings, topic: str, shards: int) -> Decoder:
    mapping = settings.mapping_for(topic)
    rules = Rules(
        mapping, "off" if not settings.join.enabled else "all" if shards == 1 else "named clicks", settings.measures
    )
    if mapping.format == "json":
        return Decoder(rules)
    try:
        from betastream.events.decode.registry import RegistryParser
    except ImportError:
        raise UserError(
            f"the format {mapping.format} needs an extra: run pip install '.[registry]' in a checkout of betastream"
        ) from None
    return Decoder(rules, RegistryParser(mapping.format, settings.registry))
