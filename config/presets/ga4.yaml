# Google Analytics 4 promotion events, as its BigQuery export has them. Use with `mapping: ga4`.
# The format gives each item the event's promotion if it has none, and keeps one item of each promotion.
format: ga4
type: event_name
impression_types: [view_promotion]
click_types: [select_promotion]
ad: items[].promotion_id | items[].promotion_name
campaign: items[].promotion_name
time: event_timestamp
time_format: us
