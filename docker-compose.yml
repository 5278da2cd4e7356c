# docker compose up                 one container, with SQLite
# docker compose up cluster-api     the profile `cluster`: API, Dask scheduler, two workers and PostgreSQL

x-pyrafill: &pyrafill
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-api: &api
  <<: *pyrafill
  # Waiting calls, and then running jobs, each get PYRAFILL_DRAIN_SECONDS.
  stop_grace_period: 45s
  # Further PYRAFILL_* settings.
  env_file: [{ path: .env, required: false }]

x-dask: &dask
  <<: *pyrafill
  profiles: [cluster]
  networks: [cluster]
  healthcheck:
    disable: true

services:
  api:
    <<: *api
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["store:/data"]
    environment:
      PYRAFILL_API_KEYS: ${PYRAFILL_API_KEYS:-}

  cluster-api:
    <<: *api
    profiles: [cluster]
    networks: [default, cluster]
    ports: ["127.0.0.1:8001:8000"]
    environment:
      PYRAFILL_API_KEYS: ${PYRAFILL_API_KEYS:-}
      PYRAFILL_DASK_SCHEDULER: tcp://scheduler:8786
      PYRAFILL_DATABASE_URL: postgresql://pyrafill@/pyrafill?host=/var/run/postgresql
    volumes: ["postgres-socket:/var/run/postgresql"]
    depends_on:
      postgres:
        condition: service_healthy
      worker:
        condition: service_started

  scheduler:
    <<: *dask
    command: dask scheduler --host scheduler --no-dashboard --dashboard-address 127.0.0.1:0

  worker:
    <<: *dask
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0
    scale: 2
    depends_on: [scheduler]

  # It has no network. Only the API shares its socket, so there is no password to set or to leak.
  postgres:
    image: postgres:17.6-bookworm
    profiles: [cluster]
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: pyrafill
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes: ["postgres:/var/lib/postgresql/data", "postgres-socket:/var/run/postgresql"]
    healthcheck:
      # Over TCP, since the server that initializes the database listens on the socket alone.
      test: pg_isready --host 127.0.0.1 --username pyrafill
      interval: 2s
      retries: 30

networks:
  # Whoever reaches the scheduler can run code on the workers.
  cluster:
    internal: true

volumes:
  store:
  postgres:
  postgres-socket:
