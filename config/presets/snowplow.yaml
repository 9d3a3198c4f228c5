# Snowplow's ad events, as enriched TSV, as flattened JSON, or self-describing. Use with `mapping: snowplow`.
format: snowplow
type: data.schema | schema | event_name | event
impression_types: [ad_impression, "iglu:com.snowplowanalytics.snowplow/ad_impression/*"]
click_types: [ad_click, "iglu:com.snowplowanalytics.snowplow/ad_click/*"]
ad: >-
  data.data.bannerId | data.bannerId
  | unstruct_event_com_snowplowanalytics_snowplow_ad_impression_1.bannerId
  | unstruct_event_com_snowplowanalytics_snowplow_ad_click_1.bannerId
campaign: >-
  data.data.campaignId | data.campaignId
  | unstruct_event_com_snowplowanalytics_snowplow_ad_impression_1.campaignId
  | unstruct_event_com_snowplowanalytics_snowplow_ad_click_1.campaignId
impression_id: >-
  data.data.impressionId | data.impressionId
  | unstruct_event_com_snowplowanalytics_snowplow_ad_impression_1.impressionId
  | unstruct_event_com_snowplowanalytics_snowplow_ad_click_1.impressionId
time: derived_tstamp | collector_tstamp
