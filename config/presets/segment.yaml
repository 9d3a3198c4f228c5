# Segment's track calls for promotions. Use with `mapping: segment`.
# Calls such as page and identify have no event, and are skipped by their type.
type: event | type
impression_types: [Promotion Viewed]
click_types: [Promotion Clicked]
ad: properties.promotion_id
campaign: properties.name
time: timestamp | originalTimestamp
impression_id: properties.impression_id
event_id: messageId
