# docker compose up --build                                    a synthetic feed
# FRAUDSTREAM_DATA=creditcard.csv docker compose up --build    your own file
# The dashboard is then at http://localhost:8050. docs/guides/streaming.md has the rest.
name: fraudstream

x-fraudstream: &fraudstream
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The user's file is mounted at /input/feed/transactions.csv, whatever its format, and the
# synthetic one is /feed/transactions.csv. The path gains its /input when there is such a file.
x-data: &data ${FRAUDSTREAM_DATA:+/input}/feed/transactions.csv
x-users-file: &users-file
  type: bind
  source: ${FRAUDSTREAM_DATA:-/dev/null}
  target: /input/feed/transactions.csv
  read_only: true
  bind: {create_host_path: false}

services:
  kafka:
    image: apache/kafka:4.4.0
    user: appuser
    restart: unless-stopped
    ports: ["127.0.0.1:${FRAUDSTREAM_KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${FRAUDSTREAM_KAFKA_PORT:-9092},CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The replay never ends: keep about 1 GB of each partition, not a week of it.
      KAFKA_LOG_RETENTION_BYTES: 1073741824
      KAFKA_LOG_SEGMENT_BYTES: 134217728
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 60s

  scorer:
    <<: *fraudstream
    command: [score, --metrics-port, "9464"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      FRAUDSTREAM_BOOTSTRAP: kafka:19092
      FRAUDSTREAM_SCORE_MODEL: ${FRAUDSTREAM_SCORE_MODEL:-}
    volumes: ["models:/models:ro"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:9464/healthz')
      interval: 10s
      timeout: 5s
      start_period: 30s

  feed:
    <<: *fraudstream
    command: [data, generate, --rows, "100000", --out, /feed/transactions.csv]
    volumes: ["feed:/feed"]

  replay:
    <<: *fraudstream
    command:
      - replay
      - *data
      - --rate=${FRAUDSTREAM_RATE:-500}
      - --loop
      - ${FRAUDSTREAM_LABELS:---label-delay=10m}
    environment:
      FRAUDSTREAM_BOOTSTRAP: kafka:19092
    volumes: ["feed:/feed:ro", *users-file]
    depends_on:
      kafka: {condition: service_healthy}
      feed: {condition: service_completed_successfully}

  dashboard:
    <<: *fraudstream
    build:
      context: .
      args: {EXTRAS: "[dashboard]"}
    # Every address of its container, but only the host's loopback, and only by a local name.
    command: [dashboard, --host, 0.0.0.0, --port, "8050", --allow-host, localhost]
    restart: unless-stopped
    ports: ["127.0.0.1:${FRAUDSTREAM_DASHBOARD_PORT:-8050}:8050"]
    environment:
      FRAUDSTREAM_BOOTSTRAP: kafka:19092

  trainer:
    <<: *fraudstream
    profiles: [train]
    build:
      context: .
      args: {EXTRAS: "[train]"}
    command: [train, *data, --out, /models/model.onnx]
    volumes: ["feed:/feed:ro", "models:/models", *users-file]
    depends_on:
      feed: {condition: service_completed_successfully}

volumes:
  kafka:
  feed:
  models:
