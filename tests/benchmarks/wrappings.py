"""The ad server's events as other tools pass them on. Each function takes an event and gives a record."""

import json
from datetime import datetime

from betastream.events.decode.vendors import SNOWPLOW_COLUMNS


def _as_json(document):
    return json.dumps(document).encode()


def in_envelope(event):
    return _as_json({"schema": None, "payload": event})


def in_string(event):
    return _as_json({"source": "gateway", "body": json.dumps(event)})


def as_snowplow(event):
    data = {
        "bannerId": event["ad"]["id"],
        "campaignId": event["ad"]["campaign_id"],
        "impressionId": event["impression_id"],
    }
    described = {"schema": f"iglu:com.snowplowanalytics.snowplow/ad_{event['type']}/jsonschema/1-0-0", "data": data}
    wrapper = {"schema": "iglu:com.snowplowanalytics.snowplow/unstruct_event/jsonschema/1-0-0", "data": described}
    time = event["timestamp"].replace("T", " ").removesuffix("Z")
    cells = {
        "event": "unstruct",
        "event_id": event["event_id"],
        "event_name": f"ad_{event['type']}",
        "collector_tstamp": time,
        "derived_tstamp": time,
        "page_url": event["page"]["url"],
        "useragent": event["device"]["user_agent"],
        "contexts": json.dumps(event["user"]),
        "unstruct_event": json.dumps(wrapper),
    }
    return "\t".join(cells.get(name, "") for name in SNOWPLOW_COLUMNS).encode()


def as_ga4(event):
    page = {name: value for name, value in event["page"].items() if isinstance(value, str)}
    return _as_json(
        {
            "event_name": "view_promotion" if event["type"] == "impression" else "select_promotion",
            "event_timestamp": int(datetime.fromisoformat(event["timestamp"]).timestamp() * 1e6),
            "event_params": [{"key": name, "value": {"string_value": value}} for name, value in page.items()],
            "items": [{"promotion_id": event["ad"]["id"], "promotion_name": event["ad"]["campaign_id"]}],
            "device": event["device"],
            "user": event["user"],
        }
    )
