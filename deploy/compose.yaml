# docs/deployment.md says how to start it. Traffic between containers is not encrypted, and stays on this host.
name: forkpoint

x-settings: &settings
  FORKPOINT_TOKEN: ${FORKPOINT_TOKEN:?put it in deploy/.env}
  FORKPOINT_HOST: 0.0.0.0
  FORKPOINT_ALLOW_PLAINTEXT: "true"
  FORKPOINT_SITE: /site/site.toml
  FORKPOINT_DECISION_LOG: /decisions
  FORKPOINT_REDIS_URL: redis://:${REDIS_PASSWORD:?put it in deploy/.env}@redis:6379/0
  FORKPOINT_LEDGER_URL: postgresql+psycopg://forkpoint:${POSTGRES_PASSWORD:?put it in deploy/.env}@postgres:5432/forkpoint
  MLFLOW_TRACKING_URI: http://mlflow:5000
  FORKPOINT_FEATURES_ADDRESS: features:7461
  FORKPOINT_REGIONS_ADDRESS: regions:7462
  FORKPOINT_POLICY_ADDRESS: policy:7463

x-serving: &serving
  image: forkpoint-serving
  build: { context: .., dockerfile: docker/Dockerfile, target: serving }
  pull_policy: never
  environment: *settings
  volumes: [./site:/site:ro]
  networks: [inside]
  depends_on: { postgres: { condition: service_healthy }, redis: { condition: service_healthy } }
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp, "/home/forkpoint:uid=10001,gid=10001,mode=700"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

services:
  features:
    <<: *serving
    command: [forkpoint, serve, features, --metrics-port=7471]
    deploy: { replicas: 2 }
  regions:
    <<: *serving
    command: [forkpoint, serve, regions, --metrics-port=7471]
    deploy: { replicas: 2 }
  policy:
    <<: *serving
    command: [forkpoint, serve, policy, --metrics-port=7471]
    deploy: { replicas: 2 }
  alerts:
    <<: *serving
    command: [forkpoint, serve, alerts, "--model=${FORKPOINT_MODEL:-icu}", --port=7464, --metrics-port=7471]
    volumes: [./site:/site:ro, decisions:/decisions]
    deploy: { replicas: 2 }
  gateway:
    <<: *serving
    command: [forkpoint, serve, gateway]
    networks: [inside, edge]
    ports: ["127.0.0.1:7465:7465", "127.0.0.1:7466:7466"]

  # docker compose run --rm tools forkpoint ...
  tools:
    profiles: [tools]
    image: forkpoint-training
    build: { context: .., dockerfile: docker/Dockerfile, target: training }
    pull_policy: never
    environment: { <<: *settings, LOGNAME: "${USER:-unknown}" }
    volumes: [./site:/site:ro, decisions:/decisions, "${FORKPOINT_DATA:-./data}:/data"]
    working_dir: /data
    shm_size: 2gb
    networks: [inside]
    depends_on: { mlflow: { condition: service_healthy }, redis: { condition: service_healthy } }

  redis:
    image: redis:8
    command: [redis-server, /etc/redis.conf, --dir, /data, --requirepass, "${REDIS_PASSWORD}"]
    environment: { REDISCLI_AUTH: "${REDIS_PASSWORD}" }
    volumes: [./redis.conf:/etc/redis.conf:ro, redis:/data]
    healthcheck: { test: [CMD-SHELL, redis-cli ping | grep -q PONG], interval: 5s, start_period: 5m }
    networks: [inside]
    restart: unless-stopped
  postgres:
    image: postgres:18
    environment: { POSTGRES_USER: forkpoint, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}" }
    volumes: [postgres:/var/lib/postgresql]
    healthcheck: { test: [CMD, pg_isready, --host=127.0.0.1, --username=forkpoint], interval: 5s }
    networks: [inside]
    restart: unless-stopped
  mlflow:
    <<: *serving
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=1
      - --artifacts-destination=/artifacts
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://forkpoint:${POSTGRES_PASSWORD}@postgres:5432/forkpoint
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/artifacts]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as it; it.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      start_period: 2m
    networks: [inside, edge]
    ports: ["127.0.0.1:5000:5000"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    secrets: [token]
    networks: [inside]
    restart: unless-stopped
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put it in deploy/.env}
      # Each of these would call out.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./grafana/source.yml:/etc/grafana/provisioning/datasources/source.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/dashboards.yml:ro
      - ./grafana/forkpoint.json:/dashboards/forkpoint.json:ro
    networks: [inside, edge]
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

networks: { inside: { internal: true }, edge: {} }
volumes: { artifacts: {}, decisions: {}, postgres: {}, prometheus: {}, redis: {} }
secrets: { token: { environment: FORKPOINT_TOKEN } }
