# The proxy under the demo's traffic, Prometheus and Grafana, all on loopback:
#
#   export STREAMWARD_TOKEN=$(openssl rand -hex 16)
#   docker compose -f grafana/compose.yaml up --build
#
# For a real provider, also export STREAMWARD_COMMAND="serve --upstream https://api.openai.com/v1".
name: streamward

services:
  streamward:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: ${STREAMWARD_COMMAND:-demo --serve} --host 0.0.0.0
    environment:
      STREAMWARD_TOKEN: ${STREAMWARD_TOKEN:?Export STREAMWARD_TOKEN first. Any long random string will do.}
    ports: ["127.0.0.1:8741:8741"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
    secrets: [streamward_token]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamward.json
    volumes:
      - ./provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

secrets:
  streamward_token:
    environment: STREAMWARD_TOKEN
