# This file shows every setting at its default. Copy it, and pass the copy with `betastream run --config FILE`.
#
# A command-line flag overrides an environment variable, and a variable overrides this file. A setting's variable is
# BETASTREAM_ followed by its name in capitals, with __ between levels, as in BETASTREAM_PORT or
# BETASTREAM_STORE__PREFIX. An unknown key is an error.
#
# A running service follows edits to prior, drift, target, level, campaigns, ads and flags. Others need a restart.
#
# Any secret (redis, token, a password or registry.url) can be read from a file instead. Add _file to its key, as in
# token_file: /run/secrets/token

brokers: [127.0.0.1:9092]

# If you leave the topics out, they are the keys of `mappings`, or ad-events if there are none.
# topics: [ad-events]

# This says where to begin a topic that was never read: earliest, latest, or a time such as 2026-12-31T07:00:00Z.
# start: earliest

# The address starts with redis://, with rediss:// for TLS, or with unix://. For a cluster, name any one node.
# For Sentinel, write redis+sentinel://HOST:PORT,HOST:PORT/NAME/DB
redis: redis://127.0.0.1:6379/0

# The API, the web page and the metrics are served at this address.
host: 127.0.0.1
# port: 8000                   # A worker answers its probes here only if this is stated.
token:                         # Listening beyond loopback needs this bearer token, of 16 characters or more.
allow_unauthenticated: false   # Set this to listen beyond loopback without a token.

# The prior is what is assumed about an ad's click-through rate (CTR) before its own counts are seen. It is learned
# from your ads, unless you state uniform, jeffreys, alpha and beta as in "1,99", or {mean: 0.01, strength: 100}.
prior: learned

# The drift says how much CTRs move from day to day. It is learned from your ads' history, unless you state none, or
# three numbers as in {drift: 0.01, daily_noise: 0.01, clumping: 0.3}. docs/drift.md explains them.
drift: learned

target:                        # Ads are judged against this CTR, such as 0.02.
level: 0.95                    # Credible and predictive intervals cover this probability.
survey_seconds: 2              # The service pauses this long between refreshes of lists, priors and per-ad metrics.

# A campaign or a single ad can have its own prior and target, as in spring-sale: {prior: "2,98", target: 0.02}
campaigns: {}
ads: {}

# These thresholds decide when an ad is flagged. docs/statistics.md explains the rules.
flags:
  min_expected_clicks: 16
  min_rate: 0.0001
  max_shift: 0.1
  strength_factor: 3
  max_prior_weight: 0.5
  conflict_probability: 0.001
  rival_priors: []             # Estimates are also checked under these priors, such as [uniform, "1,99"].
  below_target_odds: 20
  grace_seconds: 21600         # An ad may be shown on low evidence for this long before it raises an alert.
  served_seconds: 3600         # An ad that has had no event for this long raises no alert.
  paging_share: 0.02           # An incident is critical if it costs at least this share of the store's clicks.

# The mapping says where each field is found in a record. docs/events.md explains the keys.
mapping:
  preset:                      # A preset from config/presets gives starting values for the keys below.
  format: json                 # The other formats are snowplow, ga4, avro, protobuf and json-schema.
  ad: ad_id                    # A list of fields makes a key from all of them.
  campaign: campaign
  time: ts
  time_format: auto            # This may also be iso, s, ms, us, ns, or a pattern such as "%d/%m/%Y %H:%M".
  time_zone: UTC               # Times that name no zone are read in this one.
  impression_id: impression_id
  event_id:                    # With a field here, copies of any event count once.
  type: type
  impression_types: [impression]
  click_types: [click]
  retraction_types: []         # Events of these types take a click back. docs/retractions.md explains that.
  every_record_is:             # Set this to impression, click or retraction where the topic alone decides that.
  click: click
  impressions: impressions
  clicks: clicks
  drop: {}                     # Events with these values are skipped, as in {context.is_bot: true}.
  segments: {}                 # Up to three dimensions, as in {placement: slot.name, device: device.type}.
mappings: {}                   # A topic that is named here uses its own mapping in place of the one above.

# A measure is a count, duration or value that is tracked beside the CTR. docs/measures.md explains the keys.
# An example is dwell: {kind: duration, event: click, field: dwell_seconds}
measures: {}

# The join removes copies among the events that carry an impression id. docs/join.md explains it.
join:
  enabled: true
  window_seconds: 3600         # A click may be this far in time from its impression.
  lateness_seconds: 3600       # An event may trail the others by this much and still be checked for copies.
  idle_seconds: 30             # An idle partition keeps the store's watermark this far behind the stream.
  require_impression: false    # Set this, as a fraud filter, to leave out a click whose impression never comes.
  max_ids: 20000000            # Past this many impression ids, of about 110 bytes each, the oldest are forgotten early.

# The history holds each ad's counts for its last days, and for its last 48 hours.
history:
  # days: 35                   # If this is not given, a store keeps the number that it was last given.
  time_zone:                   # Days begin at midnight in this zone, UTC if not given. It is fixed at creation.

metrics:
  max_ads: 1000                # At most this many ads get Prometheus series of their own.
  max_campaigns: 200
  pinned_ads: []               # These ads are always among those that get their own series.

kafka:
  group:                       # The default is betastream-<store id>. Never share a consumer group between stores.
  session_timeout_seconds: 10  # A dead worker's partitions move to other workers after this long.
  tls: false                   # Setting ca_file or cert_file also turns TLS on.
  ca_file:
  cert_file:                   # Set this and key_file for mutual TLS.
  key_file:
  sasl_mechanism:              # This may be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.
  username:                    # With OAUTHBEARER, this is the client's id.
  password:                    # With OAUTHBEARER, this is the client's secret.
  token_url:                   # OAUTHBEARER gets its tokens here, from an OIDC provider.
  scope:                       # OAUTHBEARER asks for this scope, if one is given.
  sasl_extensions: []          # OAUTHBEARER sends these to the broker, each as NAME=VALUE.
  aws_region:                  # AWS_MSK_IAM needs the cluster's region. It turns TLS on.

# The formats avro, protobuf and json-schema need a Confluent Schema Registry.
registry:
  url:
  username:
  password:
  ca_file:

# The store is the set of keys in Redis that holds the counts.
store:
  prefix: betastream           # Every Redis key starts with this.
  shards:                      # The ads are split into this many parts, 1 if not given. It is fixed at creation.
  max_ads: 2000000
  max_campaigns: 100000
  max_segment_values: 50       # A dimension's further values count as __other__.
  max_cells: 5000000           # A cell is one ad in one combination of segments. Past this many, only the ad counts.
  username:                    # Give Redis's username and password here if they are not in its URL.
  password:
  sentinel_password:
  ca_file:                     # This file and the next two are for a rediss:// address.
  cert_file:
  key_file:

log:
  level: info                  # This may be debug, info, warning or error.
  format: text                 # This may be text or json.
