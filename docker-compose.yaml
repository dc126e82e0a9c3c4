# Airflow with Celery, beside the databases that the example jobs use.
#
#   ./dev env                          # once: writes random secrets to .env
#   docker compose up --build          # add --profile graph or --profile kafka before `up`
#
# The UI is at http://127.0.0.1:8080, as `admin` with AIRFLOW_ADMIN_PASSWORD from .env.
name: haulage

x-airflow: &airflow
  build: .
  environment: &airflow-environment
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run ./dev env}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run ./dev env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run ./dev env}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run ./dev env}@postgres/airflow
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${POSTGRES_PASSWORD}@postgres/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run ./dev env}@redis:6379/0
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
    HAULAGE_JOBS_DIR: /opt/airflow/include/jobs
    HAULAGE_WORK_DIR: /opt/airflow/work
    HAULAGE_WORK_DIR_SHARED: "true"
    AIRFLOW_CONN_SHOP: &shop mysql://root:${MYSQL_PASSWORD:?run ./dev env}@mysql:3306/shop
    AIRFLOW_CONN_CRM: *shop
    AIRFLOW_CONN_WAREHOUSE: mysql://root:${MYSQL_PASSWORD}@mysql:3306/warehouse
    AIRFLOW_CONN_DOCS: mongo://root:${MONGO_PASSWORD:?run ./dev env}@mongo:27017/docs?authSource=admin
    AIRFLOW_CONN_SAMPLES: mongo://root:${MONGO_PASSWORD}@mongo:27017/samples?authSource=admin
    AIRFLOW_CONN_SAMPLE_SHOP: &sample-shop '{"conn_type": "sqlite", "host": "/opt/airflow/work/shop.db"}'
    AIRFLOW_CONN_HASH_DUMP: *sample-shop
    AIRFLOW_CONN_SAMPLE_COPY: '{"conn_type": "sqlite", "host": "/opt/airflow/work/copy.db"}'
    AIRFLOW_CONN_EVENTS: redis://:${REDIS_PASSWORD}@redis:6379?db=1
    AIRFLOW_CONN_GRAPH: nebula://root:${NEBULA_PASSWORD:?run ./dev env}@nebula-graph:9669/shop
    AIRFLOW_CONN_KAFKA: '{"conn_type": "kafka", "extra": {"bootstrap.servers": "kafka:19092"}}'
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./include:/opt/airflow/include:ro
    - logs:/opt/airflow/logs
    - work:/opt/airflow/work
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}

x-patience: &patience {interval: 5s, timeout: 10s, retries: 60}

services:
  init:
    <<: *airflow
    restart: "no"
    environment:
      <<: *airflow-environment
      _AIRFLOW_DB_MIGRATE: "true"
      _AIRFLOW_WWW_USER_CREATE: "true"
      _AIRFLOW_WWW_USER_USERNAME: admin
      _AIRFLOW_WWW_USER_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run ./dev env}
    # The sample data, once.
    command:
      - bash
      - -c
      - >-
        test -e work/copy.db ||
        (python -m include.sample_data work/shop.db --mysql-conn shop && touch work/copy.db)
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      mysql: {condition: service_healthy}
      mongo: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: api-server
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, "http://localhost:8080/api/v2/monitor/health"]

  scheduler:
    <<: *airflow
    command: scheduler

  dag-processor:
    <<: *airflow
    command: dag-processor

  # More of them: docker compose up --scale worker=3
  worker:
    <<: *airflow
    command: celery worker
    environment:
      <<: *airflow-environment
      DUMB_INIT_SETSID: "0" # Lets running tasks finish when the worker is stopped.
    depends_on:
      api-server: {condition: service_healthy}

  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, airflow]

  redis:
    image: redis:7.2
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}", --appendonly, "yes"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, redis-cli, ping]

  mysql:
    image: mysql:8.4
    command: [--local-infile=ON, --innodb-buffer-pool-size=1G]
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_PASSWORD}
    configs:
      - {source: mysql-databases, target: /docker-entrypoint-initdb.d/databases.sql}
    ports: ["127.0.0.1:3306:3306"]
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      <<: *patience
      test: [CMD, mysqladmin, ping, -h, 127.0.0.1]

  mongo:
    image: mongo:8.0
    environment:
      MONGO_INITDB_ROOT_USERNAME: root
      MONGO_INITDB_ROOT_PASSWORD: ${MONGO_PASSWORD}
    ports: ["127.0.0.1:27017:27017"]
    volumes: ["mongo:/data/db"]
    healthcheck:
      <<: *patience
      test: [CMD, mongosh, --quiet, --eval, "db.runCommand({ping: 1})"]

  nebula-meta:
    image: vesoft/nebula-metad:v3.8.0
    profiles: [graph]
    command: [--meta_server_addrs=nebula-meta:9559, --local_ip=nebula-meta, --port=9559, --data_path=/data]
    volumes: ["nebula-meta:/data"]

  nebula-storage:
    image: vesoft/nebula-storaged:v3.8.0
    profiles: [graph]
    command: [--meta_server_addrs=nebula-meta:9559, --local_ip=nebula-storage, --port=9779, --data_path=/data]
    volumes: ["nebula-storage:/data"]
    restart: on-failure
    depends_on: [nebula-meta]

  nebula-graph:
    image: vesoft/nebula-graphd:v3.8.0
    profiles: [graph]
    command: [--meta_server_addrs=nebula-meta:9559, --local_ip=nebula-graph, --port=9669, --enable_authorize=true]
    ports: ["127.0.0.1:9669:9669"]
    restart: on-failure
    depends_on: [nebula-storage]

  # Registers the storage host, and replaces the password that every new cluster has.
  nebula-init:
    image: vesoft/nebula-console:v3.8.0
    profiles: [graph]
    environment:
      NEBULA_PASSWORD: ${NEBULA_PASSWORD}
    entrypoint:
      - sh
      - -c
      - |
        as_root() { nebula-console -addr nebula-graph -port 9669 -u root -p "$$1" -e "$$2"; }
        until as_root "$$NEBULA_PASSWORD" 'ADD HOSTS "nebula-storage":9779'; do
          as_root nebula "CHANGE PASSWORD root FROM \"nebula\" TO \"$$NEBULA_PASSWORD\""
          sleep 5
        done
    depends_on: [nebula-graph]

  kafka:
    image: apache/kafka:4.0.0
    profiles: [kafka]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

configs:
  mysql-databases:
    content: |
      CREATE DATABASE shop;
      CREATE DATABASE warehouse;

volumes:
  logs:
  work:
  postgres:
  redis:
  mysql:
  mongo:
  nebula-meta:
  nebula-storage:
  kafka:
