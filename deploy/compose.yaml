# `make up` writes random secrets to deploy/.env and starts this. `make up ARGS="--profile simulator"` adds made-up traffic.
name: betastream

x-betastream: &betastream
  build: ..
  restart: unless-stopped
  environment: {BETASTREAM_CONFIG: /etc/betastream/betastream.yaml}
  # A mount of the file itself would miss the edits of an editor that replaces it.
  volumes: [./settings:/etc/betastream:ro]
  secrets: [token, redis_password]
  cap_drop: [ALL]
  depends_on:
    redis: {condition: service_healthy}
    topic: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
    interval: 10s
    start_period: 30s

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  topic:
    image: apache/kafka:4.1.1
    depends_on:
      kafka: {condition: service_healthy}
    command: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic ad-events --partitions 4

  redis:
    image: redis:8.2.2
    restart: unless-stopped
    volumes: [redis:/data]
    secrets: [redis_password]
    command:
      - sh
      - -c
      - exec docker-entrypoint.sh redis-server --appendonly yes --maxmemory-policy noeviction --requirepass "$$(cat /run/secrets/redis_password)"
    healthcheck:
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$(cat /run/secrets/redis_password)" redis-cli ping | grep -q PONG']
      interval: 5s

  ingest:
    <<: *betastream
    command: [ingest, --port, "8000"]

  serve:
    <<: *betastream
    command: [serve]
    ports: ["127.0.0.1:8000:8000"]

  simulator:
    <<: *betastream
    profiles: [simulator]
    command: [simulate, ad-events]
    healthcheck: {disable: true}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    secrets: [token]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro
      - ./alertmanager.tmpl:/etc/alertmanager/alertmanager.tmpl:ro
      - alertmanager:/alertmanager
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/betastream/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      # Without this, a quotation mark in an ad's id breaks the dashboards' queries.
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/betastream/dashboards:ro
      - grafana:/var/lib/grafana
    secrets: [grafana_password]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 30s

secrets:
  token: {environment: TOKEN}
  redis_password: {environment: REDIS_PASSWORD}
  grafana_password: {environment: GRAFANA_PASSWORD}

x-required: ["${TOKEN:?run make up}", "${REDIS_PASSWORD:?run make up}", "${GRAFANA_PASSWORD:?run make up}"]

volumes: {kafka: {}, redis: {}, prometheus: {}, alertmanager: {}, grafana: {}}
