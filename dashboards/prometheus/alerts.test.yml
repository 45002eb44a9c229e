# promtool test rules alerts.test.yml: each alert is silent at 15 minutes and fires at 40.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'cgwarden_up', values: 1x20 0x20}
      - {series: 'cgwarden_journal_failing', values: 0x20 1x20}
      - {series: 'cgwarden_request_oldest_age_seconds', values: 30x20 60+10x20}
      - {series: 'cgwarden_sandboxes{state="suspended"}', values: 0x20 1x20}
      - {series: 'cgwarden_findings_total{level="critical"}', values: 0x35 1x5}
      - {series: 'cgwarden_lost_events_total', values: 0x35 9x5}
      - {series: 'cgwarden_sink_lag_records{sink="siem"}', values: 5x40}
      - {series: 'cgwarden_sink_delivered_total{sink="siem"}', values: 0+5x20 100x20}
      - {series: 'cgwarden_sink_errors_total{sink="siem"}', values: 0+1x40}
      - {series: 'cgwarden_sink_rejected_total{sink="siem"}', values: 0x35 1x5}
      - {series: 'cgwarden_wrong_tokens_total', values: 0+1x20 20+30x20}
    alert_rule_test:
      - {alertname: CgwardenDown, eval_time: 15m}
      - alertname: CgwardenDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The collector does not answer, so gated calls wait.
      - {alertname: CgwardenJournalFailing, eval_time: 15m}
      - alertname: CgwardenJournalFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The journal cannot be written, so enforcing sandboxes are frozen.
      - {alertname: CgwardenRequestWaiting, eval_time: 15m}
      - alertname: CgwardenRequestWaiting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A request has waited over two minutes for an answer.
      - {alertname: CgwardenSandboxSuspended, eval_time: 15m}
      - alertname: CgwardenSandboxSuspended
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, state: suspended}
            exp_annotations:
              summary: A sandbox is frozen until someone resumes or kills it.
      - {alertname: CgwardenCriticalFinding, eval_time: 15m}
      - alertname: CgwardenCriticalFinding
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, level: critical}
            exp_annotations:
              summary: A critical rule matched.
      - {alertname: CgwardenEventsLost, eval_time: 15m}
      - alertname: CgwardenEventsLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Events were lost; the gap records say whose.
      - {alertname: CgwardenSinkStalled, eval_time: 15m}
      - alertname: CgwardenSinkStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, sink: siem}
            exp_annotations:
              summary: Sink siem takes no records.
      - {alertname: CgwardenSinkRejecting, eval_time: 15m}
      - alertname: CgwardenSinkRejecting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, sink: siem}
            exp_annotations:
              summary: Sink siem refused records for good.
      - {alertname: CgwardenTokenGuessing, eval_time: 15m}
      - alertname: CgwardenTokenGuessing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API is getting many wrong tokens.
