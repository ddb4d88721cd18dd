global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: dicewatch
    static_configs:
      - targets: ["daemon:8600"]
  - job_name: dicewatch-forward
    static_configs:
      - targets: ["forwarder:8601"]
