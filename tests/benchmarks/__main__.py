"""`make bench ARGS="name ..."`. Without names, the comparison with other engines runs."""

import importlib
import sys

BENCHMARKS = {
    "comparison": "ingest.comparison",
    "flink": "ingest.against_flink",
    "kafka-streams": "ingest.against_kafka_streams",
    "latency": "serving.latency",
    "survey": "serving.survey",
    "history": "serving.history_memory",
    "cells": "serving.cells",
    "report": "serving.reports",
    "soak": "serving.soak",
    "spellings": "inputs.spellings",
    "formats": "inputs.formats",
    "features": "inputs.features",
    "wrapped": "inputs.wrapped",
    "start": "inputs.first_count",
    "join": "inputs.join_in_redis",
    "memory": "inputs.memory",
    "logs": "logs.against_duckdb",
    "coverage": "estimates.coverage",
    "stores": "estimates.stores",
    "public-data": "estimates.public_data",
    "backtests": "estimates.backtests",
    "watching": "estimates.watching",
    "incidents": "estimates.incidents",
    "winners": "estimates.winners",
    "quiet": "estimates.quiet_weeks",
    "statistics": "estimates.speed",
}

for name in BENCHMARKS if sys.argv[1:] == ["all"] else sys.argv[1:] or ["comparison"]:
    if name not in BENCHMARKS:
        sys.exit(f"no benchmark {name!r}; choose from all, {', '.join(BENCHMARKS)}")
    module, function = BENCHMARKS[name].split(".")
    print(f"\n== {name}", flush=True)
    getattr(importlib.import_module(f"tests.benchmarks.{module}"), function)()
