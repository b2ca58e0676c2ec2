# Prometheus rules for Coroner itself. Route them to a person, and not to Coroner.
groups:
  - name: coroner
    rules:
      - alert: CoronerDown
        expr: absent(up{job="coroner"} == 1)
        for: 2m
        labels: { severity: page }
        annotations: { summary: No Coroner server answers. }
      - alert: CoronerHasNoDatabase
        expr: coroner_database_up == 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Coroner cannot reach its database, and refuses alerts." }
      - alert: CoronerHasNoWorker
        expr: max(coroner_workers) == 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "No worker is alive, so nothing is investigated." }
      - alert: CoronerQueueIsLong
        expr: max(coroner_jobs{state="queued"}) > 20
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: Jobs have been waiting for ten minutes. Add workers. }
      - alert: CoronerKeepsFailing
        expr: sum by (doing) (increase(coroner_errors_total[15m])) > 5
        labels: { severity: ticket }
        annotations: { summary: "Coroner keeps failing at {{ $labels.doing }}. Run coroner doctor." }
      - alert: CoronerWebhooksAreStuck
        expr: max(coroner_webhooks_waiting) > 0
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: A webhook's destination has taken nothing for half an hour. }
