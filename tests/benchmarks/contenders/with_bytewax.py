"""Bytewax with large source batches and a batched sink. Recovery is off, so a restart counts again from the start."""

import os
from collections import Counter

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import run_main
from sink import decode, write


class Writer(StatelessSinkPartition):
    def write_batch(self, messages):
        write(Counter([decode(message.value) for message in messages]))


class Counts(DynamicSink):
    def build(self, step_id, worker_index, worker_count):
        return Writer()


flow = Dataflow("counts")
config = {"fetch.queue.backoff.ms": "10"}
source = KafkaSource([os.environ["BROKER"]], [os.environ["TOPIC"]], add_config=config, batch_size=20_000)
op.output("redis", op.input("kafka", flow, source), Counts())
run_main(flow)
