# A topic of won bids, joined by bid id to a topic of clicks:
#   mappings: {impressions: bid-impressions, clicks: bid-clicks}
every_record_is: impression
ad: ad_id | creative_id
campaign: campaign | campaign_id
time: ts | timestamp
impression_id: bid_id
