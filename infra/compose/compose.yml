# Write the secrets once, and start:
#   for name in POSTGRES_PASSWORD RABBITMQ_PASSWORD ADMIN_KEY ALERTS_KEY; do echo "$name=$(openssl rand -hex 24)"; done > .env
#   docker compose up --build
name: coroner

x-coroner: &coroner
  build: { context: ../.., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 40s
  read_only: true
  cap_drop: [ALL]
  environment:
    CORONER_CONFIG: /etc/coroner/coroner.toml
    CORONER_DATABASE_URL: postgres://coroner:${POSTGRES_PASSWORD:?see the top of compose.yml}@postgres/coroner
    CORONER_AMQP_URL: amqp://coroner:${RABBITMQ_PASSWORD:?see the top of compose.yml}@rabbitmq:5672
    CORONER_API_KEY: ${ADMIN_KEY:?see the top of compose.yml}
    ALERTS_KEY: ${ALERTS_KEY:?see the top of compose.yml}
    # Fetched logs wait here, so it is on disk.
    TMPDIR: /var/lib/coroner
  volumes:
    - ./coroner.toml:/etc/coroner/coroner.toml:ro
  depends_on:
    postgres: { condition: service_healthy }
    rabbitmq: { condition: service_started }

services:
  server:
    <<: *coroner
    ports: ["127.0.0.1:8080:8080"]
  worker:
    <<: *coroner
    command: [worker, --listen, "0.0.0.0:8080"]
    deploy: { replicas: 2 }
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: coroner
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, coroner]
      interval: 3s
      retries: 20
    volumes: ["postgres:/var/lib/postgresql/data"]
  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: coroner
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yml:/etc/prometheus/rules/coroner.yml:ro
  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    volumes: ["./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    secrets: [alerts_key]

secrets:
  alerts_key: { environment: ALERTS_KEY }

volumes:
  postgres:
  rabbitmq:
