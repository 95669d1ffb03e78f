# The tail, a simulated snappy, alerts and the dashboard, for a laptop. Nothing here is secured.
name: sqa-tail

x-sqa-tail: &sqa-tail
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - ./sqa.yaml:/etc/sqa-tail/sqa.yaml:ro
    - shared:/tmp  # the simulator's files, and the rules

services:
  tail:
    <<: *sqa-tail
    environment:
      CLICKHOUSE_URL: http://sqa:laptop@clickhouse:8123
      LISTEN: 0.0.0.0:9464
      STORES: /tmp/snappy
    ports: ["127.0.0.1:9464:9464"]
    stop_grace_period: 60s
    restart: on-failure  # until the simulator has created its table
    depends_on: [simulator]

  simulator:
    <<: *sqa-tail
    entrypoint: [python, -m, sqa_tail.simulator]
    command:
      - --dir=/tmp/snappy
      - --clickhouse=http://sqa:laptop@clickhouse:8123
      - --backfill=300
      - --live=2
      - --count=14400  # two hours
    depends_on:
      clickhouse: {condition: service_healthy}

  rules:
    <<: *sqa-tail
    entrypoint: [sh, -c, "sqa-tail rules > /tmp/rules.yml"]

  clickhouse:
    image: clickhouse/clickhouse-server:26.3
    environment: {CLICKHOUSE_USER: sqa, CLICKHOUSE_PASSWORD: laptop}
    volumes:
      - ./clickhouse.yaml:/etc/clickhouse-server/config.d/laptop.yaml:ro
      - clickhouse:/var/lib/clickhouse
    ports: ["127.0.0.1:8123:8123"]
    healthcheck:
      # By name: while it sets itself up, the server answers on loopback alone.
      test: [CMD, wget, -q, --spider, "http://clickhouse:8123/ping"]
      interval: 2s
      retries: 60

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - shared:/shared:ro
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      rules: {condition: service_completed_successfully}

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/sqa-tail.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./datasources.yaml:/etc/grafana/provisioning/datasources/sqa-tail.yaml:ro
      - ../grafana:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  shared:
  clickhouse:
