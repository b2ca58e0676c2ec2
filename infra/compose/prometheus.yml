global: { scrape_interval: 15s, evaluation_interval: 15s }
rule_files: [rules/*.yml]
alerting:
  alertmanagers:
    - static_configs: [{ targets: ["alertmanager:9093"] }]
scrape_configs:
  - job_name: coroner
    static_configs: [{ targets: ["server:8080"] }]
  - job_name: coroner-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 8080 }]
