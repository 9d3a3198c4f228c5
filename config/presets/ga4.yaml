# Google Analytics 4 promotion events, shaped as in its BigQuery export. Each item is one event. Use with `mapping: ga4`.
type: event_name
impression_types: [view_promotion]
click_types: [select_promotion]
ad: items[].promotion_id
campaign: items[].promotion_name
time: event_timestamp
time_format: us
