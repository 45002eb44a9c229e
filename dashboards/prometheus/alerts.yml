# Alert rules for a scrape job named "cgwarden". alerts.test.yml tries each of them.
groups:
  - name: cgwarden
    rules:
      - alert: CgwardenDown
        expr: up{job="cgwarden"} == 0 or cgwarden_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The collector does not answer, so gated calls wait.
      - alert: CgwardenJournalFailing
        expr: cgwarden_journal_failing == 1
        labels: {severity: critical}
        annotations:
          summary: The journal cannot be written, so enforcing sandboxes are frozen.
      - alert: CgwardenRequestWaiting
        expr: cgwarden_request_oldest_age_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: A request has waited over two minutes for an answer.
      - alert: CgwardenSandboxSuspended
        expr: cgwarden_sandboxes{state="suspended"} > 0
        labels: {severity: warning}
        annotations:
          summary: A sandbox is frozen until someone resumes or kills it.
      - alert: CgwardenCriticalFinding
        expr: increase(cgwarden_findings_total{level="critical"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A critical rule matched.
      - alert: CgwardenEventsLost
        expr: increase(cgwarden_lost_events_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Events were lost; the gap records say whose.
      - alert: CgwardenSinkStalled
        expr: cgwarden_sink_lag_records > 0 and increase(cgwarden_sink_errors_total[10m]) > 0
          and increase(cgwarden_sink_delivered_total[10m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} takes no records.
      - alert: CgwardenSinkRejecting
        expr: increase(cgwarden_sink_rejected_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} refused records for good.
      - alert: CgwardenTokenGuessing
        expr: increase(cgwarden_wrong_tokens_total[10m]) > 50
        labels: {severity: warning}
        annotations:
          summary: The API is getting many wrong tokens.
