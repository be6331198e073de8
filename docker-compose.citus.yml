# The orders example on a Citus coordinator with two nodes, NATS and two workers. With Compose 1.29, write
# docker-compose for docker compose.
#
#   export COMPOSE_FILE=docker-compose.citus.yml
#   docker compose --profile traffic up --build -d    # without the profile, no events are published
#   docker compose exec coordinator psql -U postgres pgjoin -c 'SELECT * FROM order_payments.results LIMIT 5'
#   docker compose --profile traffic down --volumes
#
# Each image and host port can be replaced by the variable beside it.

x-citus: &citus
  image: ${PGJOIN_CITUS_IMAGE:-citusdata/citus:13.2.0}
  # The official image has no other platform, so an arm64 machine emulates it.
  platform: ${PGJOIN_CITUS_PLATFORM:-linux/amd64}
  # Shards move by logical replication.
  command: [postgres, -c, shared_preload_libraries=citus, -c, wal_level=logical]
  restart: unless-stopped
  shm_size: 256m
  environment:
    POSTGRES_PASSWORD: ${PGJOIN_POSTGRES_PASSWORD:-pgjoin}
    POSTGRES_DB: pgjoin
    # From Postgres 18 on, the image has another default, and refuses a volume at this path unless it is named.
    PGDATA: /var/lib/postgresql/data
    # The servers log in to each other with this.
    PGPASSWORD: ${PGJOIN_POSTGRES_PASSWORD:-pgjoin}
  healthcheck:
    # Over TCP, because the server that sets up a new volume answers on the socket too.
    test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
    interval: 2s
    timeout: 5s
    retries: 60

x-pgjoin: &pgjoin
  build:
    context: .
    args:
      GO_IMAGE: ${PGJOIN_GO_IMAGE:-golang:1.26}
      RUNTIME_IMAGE: ${PGJOIN_RUNTIME_IMAGE:-alpine:3}
  environment:
    DATABASE_URL: postgres://postgres@coordinator:5432/pgjoin?sslmode=disable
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
  coordinator:
    <<: *citus
    ports:
      - "127.0.0.1:${PGJOIN_POSTGRES_PORT:-5432}:5432"
    volumes:
      - coordinator:/var/lib/postgresql/data

  node-1:
    <<: *citus
    volumes:
      - node-1:/var/lib/postgresql/data

  node-2:
    <<: *citus
    volumes:
      - node-2:/var/lib/postgresql/data

  # Runs at every `up`, and changes nothing after the first. The official image has created the extension already.
  register:
    image: ${PGJOIN_CITUS_IMAGE:-citusdata/citus:13.2.0}
    platform: ${PGJOIN_CITUS_PLATFORM:-linux/amd64}
    entrypoint: [sh, -ec]
    command:
      - |
        for host in coordinator node-1 node-2; do
          psql --host $$host --command 'CREATE EXTENSION IF NOT EXISTS citus'
        done
        psql --command "SELECT citus_set_coordinator_host('coordinator', 5432) WHERE NOT EXISTS (SELECT FROM pg_dist_node)"
        for host in node-1 node-2; do
          psql --command "SELECT citus_add_node('$$host', 5432)"
        done
    environment:
      PGHOST: coordinator
      PGUSER: postgres
      PGDATABASE: pgjoin
      PGPASSWORD: ${PGJOIN_POSTGRES_PASSWORD:-pgjoin}
    healthcheck:
      disable: true
    depends_on:
      coordinator:
        condition: service_healthy
      node-1:
        condition: service_healthy
      node-2:
        condition: service_healthy

  nats:
    extends:
      file: docker-compose.yml
      service: nats

  migrate:
    <<: *pgjoin
    command: [migrate, up, --dir, examples/orders/migrations]
    depends_on:
      register:
        condition: service_completed_successfully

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
  coordinator:
  node-1:
  node-2:
  nats:
