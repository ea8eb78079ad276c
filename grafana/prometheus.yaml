global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: streamward
    authorization:
      credentials_file: /run/secrets/streamward_token
    static_configs:
      - targets: ["streamward:8741"]
