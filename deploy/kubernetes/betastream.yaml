brokers: [kafka:9092]
topics: [ad-events]
redis_file: /run/secrets/betastream/redis
token_file: /run/secrets/betastream/token
log: {format: json}
