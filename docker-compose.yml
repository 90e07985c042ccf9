# POSTGRES_PASSWORD=... KUBECONFIG_FILE=./kubeconfig docker compose up --build
# For the demo, set QUEUESIGHT_DEMO=true instead of KUBECONFIG_FILE. docs/setup.md has the rest.

x-queuesight: &queuesight
  build: .
  restart: unless-stopped
  environment:
    DATABASE_URL: postgres://queuesight:${POSTGRES_PASSWORD:?choose one, of letters and digits}@postgres:5432/queuesight
    REDIS_URL: redis://redis:6379/0
    KUBECONFIG: /run/kubeconfig
    QUEUESIGHT_ALIVE_FILE: /tmp/worker-alive
    QUEUESIGHT_CONTEXT: ${QUEUESIGHT_CONTEXT:-}
    QUEUESIGHT_DEMO: ${QUEUESIGHT_DEMO:-false}
    QUEUESIGHT_KUEUE_VERSION: ${QUEUESIGHT_KUEUE_VERSION:-}
    QUEUESIGHT_POLL_SECONDS: ${QUEUESIGHT_POLL_SECONDS:-15}
    QUEUESIGHT_URL: ${QUEUESIGHT_URL:-http://127.0.0.1:8000}
    # These are passed on if they are set.
    QUEUESIGHT_CLUSTER_NAME:
    QUEUESIGHT_CONTEXTS:
    QUEUESIGHT_CLUSTERS:  # /run/clusters.yaml, to use CLUSTERS_FILE
    QUEUESIGHT_YUNIKORN_URL:
    QUEUESIGHT_YUNIKORN_VERSION:
    QUEUESIGHT_PROMETHEUS_URL:
    QUEUESIGHT_PROMETHEUS_SELECTOR:
    QUEUESIGHT_PROMETHEUS_TOKEN:
    QUEUESIGHT_PROMETHEUS_USERNAME:
    QUEUESIGHT_PROMETHEUS_PASSWORD:
    QUEUESIGHT_PROMETHEUS_HEADERS:
    QUEUESIGHT_PROMETHEUS_CA_FILE:  # /run/prometheus-ca.pem, to use PROMETHEUS_CA_FILE
    QUEUESIGHT_METRICS_TOKEN:
    QUEUESIGHT_LOG_FORMAT:
    QUEUESIGHT_TEAM_LABEL:
    QUEUESIGHT_HISTORY_DAYS:
    QUEUESIGHT_HISTORY_MONTHS:
    QUEUESIGHT_IDLE_MINUTES:
    QUEUESIGHT_DAILY_ADVICE:
    QUEUESIGHT_REQUESTS_PER_MINUTE:
    QUEUESIGHT_RUN_SECONDS:
    QUEUESIGHT_SECRET_KEY:
    QUEUESIGHT_ADMIN_PASSWORD:
    QUEUESIGHT_ADMIN_CONTACT:
    QUEUESIGHT_PASSWORDS:
    QUEUESIGHT_SHOW_TEAMS:
    QUEUESIGHT_GROUP_LABEL:
    QUEUESIGHT_ROLE_BINDINGS:
    QUEUESIGHT_SUBMITTER_KEY:
    QUEUESIGHT_OIDC_ISSUER:
    QUEUESIGHT_OIDC_CLIENT_ID:
    QUEUESIGHT_OIDC_CLIENT_SECRET:
    QUEUESIGHT_OIDC_NAME:
    QUEUESIGHT_OIDC_SCOPES:
    QUEUESIGHT_OIDC_USERNAME_CLAIM:
    QUEUESIGHT_OIDC_GROUPS_CLAIM:
    QUEUESIGHT_OIDC_ADMIN_GROUPS:  # names separated by commas, or a JSON list
    QUEUESIGHT_OIDC_REVIEWER_GROUPS:
    QUEUESIGHT_OIDC_USER_PREFIX:
    QUEUESIGHT_OIDC_GROUP_PREFIX:
    QUEUESIGHT_OIDC_BINDING_CLAIM:
    QUEUESIGHT_OIDC_CA_FILE:  # /run/oidc-ca.pem, to use OIDC_CA_FILE
  volumes:
    - data:/data
    - &clusters ${CLUSTERS_FILE:-/dev/null}:/run/clusters.yaml:ro
    - &oidc-ca ${OIDC_CA_FILE:-/dev/null}:/run/oidc-ca.pem:ro
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-checked: &checked
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 30s

services:
  migrate:
    <<: *queuesight
    command: [queuesight, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *queuesight
    command: [queuesight, serve, --no-poller]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - import os, urllib.request as web; web.urlopen('http://127.0.0.1:%s/healthz' % os.getenv('QUEUESIGHT_PORT', 8000))

  worker:
    <<: *queuesight
    command: [celery, --app, dashboard.celery, worker, --queues, celery, --concurrency, "1", --loglevel, WARNING]
    deploy:
      replicas: ${WORKERS:-1}  # each polls one cluster at a time
    volumes:
      - data:/data
      - *clusters
      - *oidc-ca
      - ${KUBECONFIG_FILE:-/dev/null}:/run/kubeconfig:ro
    healthcheck: &worker-check
      <<: *checked
      test: [CMD-SHELL, 'find "$$QUEUESIGHT_ALIVE_FILE" -mmin -1 | grep -q .']

  runs:
    <<: *queuesight
    command: [celery, --app, dashboard.celery, worker, --queues, runs, --concurrency, "1", --hostname, runs@%h, --loglevel, WARNING]
    deploy:
      replicas: ${RUN_WORKERS:-1}  # each does one preview or lint at a time
    healthcheck: *worker-check

  chores:
    <<: *queuesight
    command: [celery, --app, dashboard.celery, worker, --queues, chores, --concurrency, "2", --hostname, chores@%h, --loglevel, WARNING]
    volumes:
      - data:/data
      - *clusters
      - *oidc-ca
      - ${PROMETHEUS_CA_FILE:-/dev/null}:/run/prometheus-ca.pem:ro
    healthcheck: *worker-check

  beat:
    <<: *queuesight
    command: [celery, --app, dashboard.celery, beat, --loglevel, WARNING]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, 'find "$$QUEUESIGHT_DATA_DIR" -name "beat-schedule*" -mmin -$$((QUEUESIGHT_POLL_SECONDS / 20 + 2)) | grep -q .']

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: queuesight
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, of letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, queuesight]

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      <<: *checked
      test: [CMD, redis-cli, ping]

volumes:
  data:
  postgres:
