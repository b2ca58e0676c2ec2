route:
  receiver: coroner
  group_by: [service]
  group_wait: 5s
  routes:
    - matchers: ['alertname =~ "Coroner.*"']
      receiver: people
receivers:
  - name: coroner
    webhook_configs:
      - url: http://server:8080/api/alerts/alertmanager
        http_config: { authorization: { credentials_file: /run/secrets/alerts_key } }
  # Add your pager here.
  - name: people
