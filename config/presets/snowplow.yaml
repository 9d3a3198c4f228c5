# Snowplow's self-describing ad events, bare or inside an unstruct_event wrapper. Use with `mapping: snowplow`.
type: data.schema | schema
impression_types: ["iglu:com.snowplowanalytics.snowplow/ad_impression/*"]
click_types: ["iglu:com.snowplowanalytics.snowplow/ad_click/*"]
ad: data.data.bannerId | data.bannerId
campaign: data.data.campaignId | data.campaignId
impression_id: data.data.impressionId | data.impressionId
time: derived_tstamp | collector_tstamp
