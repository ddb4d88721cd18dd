apiVersion: 1
providers:
  - name: dicewatch
    type: file
    options:
      path: /etc/grafana/dashboards
