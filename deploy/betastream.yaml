# The settings of the Compose stack. config/betastream.yaml lists them all.
brokers: [kafka:19092]
topics: [ad-events]
redis: redis://redis:6379/0
store: {password_file: /run/secrets/redis_password}
token_file: /run/secrets/token
