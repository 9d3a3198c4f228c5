# Segment's track calls for promotions. Use with `mapping: segment`.
type: event
impression_types: [Promotion Viewed]
click_types: [Promotion Clicked]
ad: properties.promotion_id
campaign: properties.name
time: timestamp | originalTimestamp
impression_id: properties.impression_id
