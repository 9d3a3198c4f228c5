"""What the Python contenders share: a typed JSON decoder, and one write for a whole batch."""

import os

import msgspec
import redis

ADD = "for i = 1, #ARGV, 3 do redis.call('HINCRBY', ARGV[i], ARGV[i + 1], ARGV[i + 2]) end"


class Event(msgspec.Struct, frozen=True, gc=False):
    type: str
    ad_id: str


decode = msgspec.json.Decoder(Event).decode
client = redis.from_url(os.environ["REDIS"], protocol=2)


def write(counts):
    """`counts` is a Counter of Events."""
    with client.pipeline() as pipeline:
        pipeline.eval(ADD, 0, *(part for event, count in counts.items() for part in (event.type, event.ad_id, count)))
        pipeline.incrby("counted", counts.total()).execute()
