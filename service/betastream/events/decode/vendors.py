"""The records of analytics vendors that paths alone cannot read. Each parser gives documents for its preset's paths."""

from itertools import compress
from typing import Any

from betastream.events.decode.documents import events_of, opened, parse_json
from betastream.events.reasons import Reason, Unreadable

# The columns of Snowplow's enriched TSV, in order.
SNOWPLOW_COLUMNS = """
    app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id txn_id name_tracker v_tracker
    v_collector v_etl user_id user_ipaddress user_fingerprint domain_userid domain_sessionidx network_userid
    geo_country geo_region geo_city geo_zipcode geo_latitude geo_longitude geo_region_name ip_isp ip_organization
    ip_domain ip_netspeed page_url page_title page_referrer page_urlscheme page_urlhost page_urlport page_urlpath
    page_urlquery page_urlfragment refr_urlscheme refr_urlhost refr_urlport refr_urlpath refr_urlquery
    refr_urlfragment refr_medium refr_source refr_term mkt_medium mkt_source mkt_term mkt_content mkt_campaign
    contexts se_category se_action se_label se_property se_value unstruct_event tr_orderid tr_affiliation tr_total
    tr_tax tr_shipping tr_city tr_state tr_country ti_orderid ti_sku ti_name ti_category ti_price ti_quantity
    pp_xoffset_min pp_xoffset_max pp_yoffset_min pp_yoffset_max useragent br_name br_family br_version br_type
    br_renderengine br_lang br_features_pdf br_features_flash br_features_java br_features_director
    br_features_quicktime br_features_realplayer br_features_windowsmedia br_features_gears br_features_silverlight
    br_cookies br_colordepth br_viewwidth br_viewheight os_name os_family os_manufacturer os_timezone dvce_type
    dvce_ismobile dvce_screenwidth dvce_screenheight doc_charset doc_width doc_height tr_currency tr_total_base
    tr_tax_base tr_shipping_base ti_currency ti_price_base base_currency geo_timezone mkt_clickid mkt_network
    etl_tags dvce_sent_tstamp refr_domain_userid refr_dvce_tstamp derived_contexts domain_sessionid derived_tstamp
    event_vendor event_name event_format event_version event_fingerprint true_tstamp
""".split()  # noqa: SIM905
_NOT_SET = (None, "", "(not set)")
_PROMOTION_FIELDS = ("promotion_id", "promotion_name", "creative_name", "creative_slot")


def is_enriched_tsv(value: bytes) -> bool:
    """Whether the record has the columns of Snowplow's enriched events."""
    return value.count(b"\t") >= len(SNOWPLOW_COLUMNS) - 1 and not value.lstrip().startswith((b"{", b"["))


def parse_snowplow(value: bytes) -> Any:
    """Reads a line of enriched TSV as a document of its columns, and JSON as it is. Raises Unreadable."""
    if not is_enriched_tsv(value):
        return parse_json(value)
    cells = value.decode("utf-8-sig", "surrogateescape").rstrip("\r\n").split("\t")
    if len(cells) > len(SNOWPLOW_COLUMNS):
        # The record holds several lines.
        if len(lines := value.splitlines()) > 1:
            return list(map(parse_snowplow, filter(None, lines)))
        raise Unreadable(Reason.undecodable)
    document = dict(compress(zip(SNOWPLOW_COLUMNS, cells, strict=True), cells))
    # Where this column holds no time, the collector's stands in, so that the event is not lost.
    if not document.get("derived_tstamp", "0")[0].isdigit():
        del document["derived_tstamp"]
    # The preset's paths then find the event as they do in a bare unstruct_event wrapper.
    wrapper = opened(document.get("unstruct_event"))
    return document | wrapper if isinstance(wrapper, dict) else document


def parse_ga4(value: bytes) -> Any:
    """Reads events of GA4's BigQuery export, with `event_params` as an object and one item for each promotion."""
    events = events_of(parse_json(value))
    for event in filter(_is_object, events):
        parameters = event["event_params"] = _by_key(event.get("event_params"))
        promotion = {name: parameters.get(name) for name in _PROMOTION_FIELDS}
        items = [_given(promotion) | _given(item) for item in _objects(event.get("items")) or [{}]]
        if event.get("event_name") in ("view_promotion", "select_promotion"):
            items = [item for item in items if "promotion_id" in item or "promotion_name" in item]
            if len(items) > 1:
                items = list({_shown(item): item for item in reversed(items)}.values())[::-1]
        event["items"] = items
    return events


def _shown(item: dict[str, Any]) -> str:
    """What the items of one banner have in common."""
    return repr(
        [item.get("promotion_id", item.get("promotion_name")), item.get("creative_name"), item.get("creative_slot")]
    )


def _is_object(node: Any) -> bool:
    return isinstance(node, dict)


def _objects(node: Any) -> list[dict[str, Any]]:
    return list(filter(_is_object, node)) if isinstance(node, list) else []


def _given(fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in _NOT_SET} if _is_object(fields) else {}


def _by_key(parameters: Any) -> dict[str, Any]:
    """The export lists a parameter as its key and an object with a field for each type, of which one is set."""
    if _is_object(parameters):
        return _given(parameters)
    return {
        str(each.get("key")): value for each in _objects(parameters) for value in _given(each.get("value")).values()
    }
