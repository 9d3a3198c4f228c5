global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # Alerts link to the web page at this address.
  external_labels: {ads_page_url: "http://127.0.0.1:8000"}
rule_files: [rules/*.yaml]
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - job_name: betastream
    authorization: {credentials_file: /run/secrets/token}
    static_configs: [{targets: ["serve:8000"]}]
