"""Logging to standard error, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime


class JsonFormatter(logging.Formatter):
    """Writes each message as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure(level: str, line_format: str) -> None:
    """A later call replaces an earlier one. `line_format` is text or json."""
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(JsonFormatter() if line_format == "json" else text)
    # The Kafka clients log each retry; the worker reports an outage once, in its own words.
    libraries = logging.INFO if level == "debug" else logging.CRITICAL
    logging.basicConfig(handlers=[handler], level=libraries, force=True)
    logging.getLogger("betastream").setLevel(level.upper())
    logging.getLogger("betastream.ingest.kafka.faust_app").setLevel(libraries)
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
