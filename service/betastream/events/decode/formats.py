"""Chooses how a topic's records are parsed."""

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.documents import Parse, parse_json
from betastream.events.decode.vendors import parse_ga4, parse_snowplow
from betastream.events.rules import Rules
from betastream.runtime.errors import UserError
from betastream.settings import Mapping, Settings


def decoder_for(settings: Settings, topic: str, shards: int) -> Decoder:
    """A new decoder for the topic's mapping and format. `shards` is the number of shards in the store."""
    mapping = settings.mapping_for(topic)
    if not settings.join.enabled:
        rules = Rules(mapping, join="off", measures=settings.measures)
    elif shards == 1:
        rules = Rules(mapping, join="all", measures=settings.measures)
    else:
        rules = Rules(mapping, join="named clicks", measures=settings.measures)
    return Decoder(rules, parser_for(mapping, settings))


def parser_for(mapping: Mapping, settings: Settings) -> Parse:
    """Raises UserError if the format needs the schema registry's libraries and they are not installed."""
    if not mapping.needs_registry:
        return text_parser_for(mapping)
    try:
        from betastream.events.decode.registry import RegistryParser
    except ImportError:
        raise UserError(
            f"the format {mapping.format} needs an extra: run pip install '.[registry]' in a checkout of betastream"
        ) from None
    return RegistryParser(mapping.format, settings.registry)


def text_parser_for(mapping: Mapping) -> Parse:
    """For records as text. A file holds those of a registry's formats as JSON."""
    return {"snowplow": parse_snowplow, "ga4": parse_ga4}.get(mapping.format, parse_json)
