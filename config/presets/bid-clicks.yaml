# The clicks that go with bid-impressions. They need only the bid id.
every_record_is: click
ad: ad_id | creative_id
time: ts | timestamp
impression_id: bid_id
