global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules/*.yaml]
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - job_name: betastream
    authorization: {credentials_file: /run/secrets/token}
    static_configs: [{targets: ["serve:8000"]}]
