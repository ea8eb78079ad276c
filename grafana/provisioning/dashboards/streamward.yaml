apiVersion: 1
providers:
  - name: streamward
    type: file
    options:
      path: /etc/grafana/dashboards
