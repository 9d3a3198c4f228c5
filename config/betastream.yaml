# Every setting at its default. Use a copy with `betastream run --config FILE`.
#
# A flag beats a variable, and a variable beats this file. A setting's variable is its name in capitals after
# BETASTREAM_, with __ between levels: BETASTREAM_PORT, BETASTREAM_STORE__PREFIX. An unknown key is an error.
# Any secret (redis, token, a password, registry.url) can come from a file instead: token_file: /run/secrets/token

brokers: [127.0.0.1:9092]
# topics: [ad-events]          # if left out, the keys of `mappings`, or else ad-events
# start: earliest              # or latest, or a time such as 2026-12-31T07:00:00Z: where a topic never read before begins

# redis://, rediss:// (TLS) or unix://. Any node of a cluster will do.
# Sentinel: redis+sentinel://HOST:PORT,HOST:PORT/NAME/DB
redis: redis://127.0.0.1:6379/0

host: 127.0.0.1
port: 8000
token:                         # a bearer token of 16 characters or more; needed to listen beyond loopback
allow_unauthenticated: false   # listen beyond loopback without one

prior: learned                 # or uniform, jeffreys, "1,99", {mean: 0.01, strength: 100}
target:                        # a CTR to judge ads against, such as 0.02
level: 0.95                    # of credible and predictive intervals
survey_seconds: 2              # pause between refreshes of lists, priors and per-ad metrics

campaigns: {}                  # spring-sale: {prior: "2,98", target: 0.02}
ads: {}                        # the same for single ads

flags:                         # docs/statistics.md explains these
  min_expected_clicks: 16
  min_rate: 0.0001
  max_shift: 0.1
  strength_factor: 3
  max_prior_weight: 0.5
  conflict_probability: 0.001
  rival_priors: []             # [uniform, "1,99"]
  below_target_odds: 20
  grace_seconds: 21600         # how long an ad may be shown on low evidence before that is worth an alert
  served_seconds: 3600         # an ad with no event for this long raises no alert

mapping:                       # how records are read; see docs/events.md
  preset:                      # a starting point for the keys below
  format: json                 # or avro, protobuf, json-schema
  ad: ad_id                    # a list makes a key of several fields
  campaign: campaign
  time: ts
  time_format: auto            # or iso, s, ms, us, ns, "%d/%m/%Y %H:%M"
  time_zone: UTC               # of times that name none
  impression_id: impression_id
  type: type
  impression_types: [impression]
  click_types: [click]
  every_record_is:             # impression or click, where the topic alone decides
  click: click
  impressions: impressions
  clicks: clicks
  drop: {}                     # context.is_bot: true
mappings: {}                   # a mapping for each topic, in place of the one above

measures: {}                   # dwell: {kind: duration, event: click, field: dwell_seconds}; see docs/measures.md

join:                          # of events that carry an impression id; see docs/join.md
  enabled: true
  window_seconds: 3600         # how far a click may be from its impression
  lateness_seconds: 3600       # how far an event may trail the others and still be checked for copies
  idle_seconds: 30             # how far an empty partition's clock stays behind the others
  require_impression: false    # leave out a click whose impression never comes, as a fraud filter
  max_ids: 20000000            # open impression ids, at about 110 bytes each; past this the oldest are forgotten early

metrics:
  max_ads: 1000                # ads with series of their own
  max_campaigns: 200
  pinned_ads: []               # always among them

kafka:
  group:                       # by default betastream-<store id>; never share one between stores
  session_timeout_seconds: 10  # how soon a dead worker's partitions move
  tls: false                   # implied by ca_file or cert_file
  ca_file:
  cert_file:                   # with key_file, for mutual TLS
  key_file:
  sasl_mechanism:              # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
  username:
  password:

registry:                      # Confluent Schema Registry
  url:
  username:
  password:
  ca_file:

store:
  prefix: betastream           # of every Redis key
  shards:                      # fixed when the store is created; 1 if not given
  max_ads: 2000000
  max_campaigns: 100000
  username:                    # Redis's, if not in the URL
  password:
  sentinel_password:
  ca_file:                     # for rediss://
  cert_file:
  key_file:

log:
  level: info                  # debug, info, warning or error
  format: text                 # or json
