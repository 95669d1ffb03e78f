global:
  scrape_interval: 15s
rule_files: [/shared/rules.yml]
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - job_name: sqa-tail
    honor_labels: true
    static_configs: [{targets: ["tail:9464"]}]
