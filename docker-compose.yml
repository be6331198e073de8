# The orders example on Postgres, NATS and two workers. With Compose 1.29, write docker-compose for docker compose.
#
#   docker compose --profile traffic up --build -d    # without the profile, no events are published
#   docker compose exec postgres psql -U postgres pgjoin -c 'SELECT * FROM order_payments.results LIMIT 5'
#   docker compose --profile traffic down --volumes
#
# Each image and host port can be replaced by the variable beside it.

x-pgjoin: &pgjoin
  build:
    context: .
    args:
      GO_IMAGE: ${PGJOIN_GO_IMAGE:-golang:1.26}
      RUNTIME_IMAGE: ${PGJOIN_RUNTIME_IMAGE:-alpine:3}
  environment:
    DATABASE_URL: postgres://postgres@postgres:5432/pgjoin?sslmode=disable
    # Outside the URL, a password needs no escaping.
    PGPASSWORD: ${PGJOIN_POSTGRES_PASSWORD:-pgjoin}
    NATS_URL: nats://nats:4222

x-worker: &worker
  <<: *pgjoin
  command: [worker, --listen, ":8080"]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate:
      condition: service_completed_successfully
    nats:
      condition: service_healthy
  healthcheck:
    test: [CMD, /usr/local/bin/pgjoin, healthcheck, "http://127.0.0.1:8080/readyz"]
    interval: 5s
    timeout: 5s
    retries: 12

services:
  postgres:
    image: ${PGJOIN_POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD: ${PGJOIN_POSTGRES_PASSWORD:-pgjoin}
      POSTGRES_DB: pgjoin
      # From Postgres 18 on, the image has another default, and refuses a volume at this path unless it is named.
      PGDATA: /var/lib/postgresql/data
    ports:
      - "127.0.0.1:${PGJOIN_POSTGRES_PORT:-5432}:5432"
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new volume answers on the socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      timeout: 5s
      retries: 60

  nats:
    image: ${PGJOIN_NATS_IMAGE:-nats:2-alpine}
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    restart: unless-stopped
    ports:
      - "127.0.0.1:${PGJOIN_NATS_PORT:-4222}:4222"
    volumes:
      - nats:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      timeout: 5s
      retries: 60

  migrate:
    <<: *pgjoin
    command: [migrate, up, --dir, examples/orders/migrations]
    depends_on:
      postgres:
        condition: service_healthy

  worker-1:
    <<: *worker
    ports:
      - "127.0.0.1:${PGJOIN_WORKER_1_PORT:-8080}:8080"

  worker-2:
    <<: *worker
    ports:
      - "127.0.0.1:${PGJOIN_WORKER_2_PORT:-8081}:8080"

  traffic:
    <<: *pgjoin
    profiles: [traffic]
    command: [traffic]
    restart: unless-stopped
    depends_on:
      worker-1:
        condition: service_healthy

volumes:
  postgres:
  nats:
