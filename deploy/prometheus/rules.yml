# One job is one deployment. DicewatchDown and DicewatchForwarderStuck name theirs.
groups:
  - name: dicewatch
    rules:
      - alert: DicewatchDown
        expr: absent(up{job="dicewatch"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance answers, so nobody is watching the dice.
          runbook: docs/runbook.md#dicewatchdown

      - alert: DicewatchStalled
        expr: dicewatch_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is making no progress. Its /healthz says why."
          runbook: docs/runbook.md#dicewatchstalled

      - alert: DicewatchDataLost
        expr: max by (job) (dicewatch_gaps) > 0
        labels: {severity: critical}
        annotations:
          summary: Data is missing, and the daemon waits for somebody to accept the loss.
          runbook: docs/runbook.md#dicewatchdatalost

      - alert: DicewatchBacklogGrowing
        expr: |
          sum by (job, stage) (dicewatch_backlog_messages) > 1000
          and sum by (job, stage) (deriv(dicewatch_backlog_messages[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.stage }} stage is falling behind, so alerts come late.
          runbook: docs/runbook.md#dicewatchbackloggrowing

      - alert: DicewatchFeedSilent
        expr: sum by (job) (rate(dicewatch_events_total[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No table has sent an event for 15 minutes.
          runbook: docs/runbook.md#dicewatchfeedsilent

      - alert: DicewatchRejectsRising
        expr: |
          sum by (job, reason) (rate(dicewatch_rejected_total[10m]))
          / on (job) group_left sum by (job) (rate(dicewatch_events_total[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events are rejected as {{ $labels.reason }}, and go unwatched.
          runbook: docs/runbook.md#dicewatchrejectsrising

      - alert: DicewatchModelDrifting
        expr: |
          max by (job, from, to) (
            abs(log2((dicewatch_transition_probability > 0) / (dicewatch_configured_transition_probability > 0)))
          ) > 1
          unless on (job) dicewatch_model_pinned == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The estimate for {{ $labels.from }} to {{ $labels.to }} is off the configured one by more than a factor of 2.
          runbook: docs/runbook.md#dicewatchmodeldrifting

      - alert: DicewatchForwarderStuck
        expr: |
          time() - dicewatch_forward_progress_timestamp_seconds > 120
          or up{job="dicewatch-forward"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Alerts are not getting through {{ $labels.instance }}.
          runbook: docs/runbook.md#dicewatchforwarderstuck
