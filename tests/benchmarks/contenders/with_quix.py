"""Quix Streams with a batching sink, flushed at each checkpoint. At least once."""

import os
from collections import Counter

from quixstreams import Application
from quixstreams.sinks import BatchingSink
from sink import decode, write


class Counts(BatchingSink):
    def write(self, batch):
        write(Counter(decode(item.value) for item in batch))


app = Application(
    os.environ["BROKER"],
    consumer_group=os.environ["GROUP"],
    auto_offset_reset="earliest",
    commit_interval=1,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
)
app.dataframe(app.topic(os.environ["TOPIC"], value_deserializer="bytes")).sink(Counts())
app.run()
