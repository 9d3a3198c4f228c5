"""Chooses how a topic's records are parsed."""

from betastream.events.decoder import Decoder
from betastream.events.interpret import Rules
from betastream.settings import Settings


class SchemaUnavailable(Exception):
    """The registry cannot be asked now. The record is not at fault, so it must be read again later."""


def decoder_for(settings: Settings, topic: str, shards: int) -> Decoder:
    return Decoder(Rules(settings.mapping_for(topic), "off"))
