# One machine's Treewire: docker compose up --build --wait --scale worker=3
# Kafka is on localhost:9092 and the dashboard on http://localhost:8080.
name: treewire

x-treewire: &treewire
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    kafka:
      condition: service_healthy
  environment:
    TREEWIRE_BOOTSTRAP_SERVERS: kafka:19092
    TREEWIRE_TARGET: ${TREEWIRE_TARGET:-}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:8080/readyz")
    interval: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    # The image drops all of its defaults once any property is set.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,NETWORK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,NETWORK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 1m

  worker:
    <<: *treewire
    command: [worker]
    ports:
      - 127.0.0.1::8080 # any free port, so that it can be scaled
    volumes:
      - /data # anonymous, so that each copy has its own

  rebuild:
    <<: *treewire
    command: [rebuild]
    volumes:
      - /data

  serve:
    <<: *treewire
    command: [serve, --allow-host=serve] # localhost is always allowed
    ports:
      - 127.0.0.1:8080:8080

volumes:
  kafka:
