# Loopyard on one large machine: Redis, a coordinator, and a worker whose sandboxes are on this engine.
#
# The first time, in this folder:
#
#   ./init                             # makes the secrets, in .env and private/
#   $EDITOR private/keys.env           # your providers' keys; the baselines need none
#   docker compose up --detach --wait  # builds the image, if there is none
#
# Then, to run sweeps:
#
#   export LOOPYARD_SERVER=http://127.0.0.1:7700 LOOPYARD_TOKEN=$(head -n 1 private/tokens/submitter)
#
# .env may also set LOOPYARD_SLOTS, LOOPYARD_WORKER_DIR and LOOPYARD_REDIS_MEMORY. To upgrade, add --build to `up`.

name: loopyard

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  # Unlike the default driver, this one rotates its files.
  logging: {driver: local}

services:
  redis:
    <<: *service
    image: redis:7.2
    user: redis
    command: >-
      redis-server
      --appendonly yes
      --appendfsync always
      --maxmemory ${LOOPYARD_REDIS_MEMORY:-4gb}
      --maxmemory-policy noeviction
      --requirepass ${LOOPYARD_REDIS_PASSWORD:?run deploy/init first}
    environment:
      REDISCLI_AUTH: ${LOOPYARD_REDIS_PASSWORD:?run deploy/init first}
    volumes:
      - journal:/data
    networks: [journal]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      # It reads the whole journal before it answers.
      start_period: 10m

  coordinator:
    <<: *service
    image: loopyard
    # No registry has the image, and one of the same name would be a stranger's.
    pull_policy: never
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - serve
      - --listen=0.0.0.0:7700
      - --monitor=0.0.0.0:7701
      - --tokens=/etc/loopyard/tokens
      - --providers=/etc/loopyard/providers.toml
      - --archive-after=24h
      - --log-format=json
    environment:
      LOOPYARD_REDIS: redis://:${LOOPYARD_REDIS_PASSWORD:?run deploy/init first}@redis:6379
    volumes:
      # The blobs. Back them up with the journal.
      - coordinator:/var/lib/loopyard
      - type: bind
        source: ./private/tokens
        target: /etc/loopyard/tokens
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: ./private/providers.toml
        target: /etc/loopyard/providers.toml
        read_only: true
        bind: {create_host_path: false}
    ports:
      - 127.0.0.1:7700:7700
      - 127.0.0.1:7701:7701
    networks: [journal, workers]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/7701 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -q ' 200 ' <&3
      interval: 5s
      start_period: 10m

  worker:
    <<: *service
    image: loopyard
    pull_policy: never
    # Whoever holds the engine's socket is as good as root, and root needs no group id or chown to start.
    user: "0:0"
    command: worker --sandbox=docker --log-format=json ${LOOPYARD_SLOTS:+--slots=${LOOPYARD_SLOTS}}
    env_file: private/keys.env
    environment:
      LOOPYARD_SERVER: http://coordinator:7700
      LOOPYARD_TOKEN: ${LOOPYARD_WORKER_TOKEN:?run deploy/init first}
      # A folder below the mount, so that the worker makes it, and lets no other user in.
      LOOPYARD_HOME: /var/lib/loopyard/worker
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - ${LOOPYARD_WORKER_DIR:-/var/lib/loopyard}:/var/lib/loopyard
    networks: [workers]
    depends_on:
      coordinator: {condition: service_healthy}
    # It takes up to 25 seconds to store its trials, and then removes their sandboxes.
    stop_grace_period: 60s

# A sandbox with a network is on the default bridge, which the engine's firewall keeps apart from these.
networks:
  journal: {internal: true}
  workers: {}

volumes:
  journal: {}
  coordinator: {}
