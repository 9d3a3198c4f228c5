"""Chooses how a topic's records are parsed."""

from betastream.events.decode.decoder import Decoder
from betastream.events.rules import Rules
from betastream.runtime.errors import UserError
from betastream.settings import Settings


def decoder_for(settings: Settings, topic: str, shards: int) -> Decoder:
    """A new decoder for the topic's mapping and format. `shards` is the number of shards in the store.

    Raises UserError if the format needs the schema registry's libraries and they are not installed.
    """
    mapping = settings.mapping_for(topic)
    if not settings.join.enabled:
        rules = Rules(mapping, join="off", measures=settings.measures)
    elif shards == 1:
        rules = Rules(mapping, join="all", measures=settings.measures)
    else:
        rules = Rules(mapping, join="named clicks", measures=settings.measures)
    if mapping.format == "json":
        return Decoder(rules)
    try:
        from betastream.events.decode.registry import RegistryParser
    except ImportError:
        raise UserError(
            f"the format {mapping.format} needs an extra: run pip install '.[registry]' in a checkout of betastream"
        ) from None
    return Decoder(rules, RegistryParser(mapping.format, settings.registry))
