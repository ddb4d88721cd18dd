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
        expr: dicewatch_healthy == 0 unless on (job, instance) dicewatch_gaps > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is making no progress. Its /healthz says why."
          runbook: docs/runbook.md#dicewatchstalled

      - alert: DicewatchDataLost
        expr: max by (job) (dicewatch_gaps) > 0
        labels: {severity: critical}
        annotations:
          summary: Data is missing, and somebody has to accept the loss. /healthz says whether watching goes on.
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

      - alert: DicewatchEventsWaiting
        expr: max by (job, stage) (dicewatch_oldest_waiting_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Events have waited over a minute for the {{ $labels.stage }} stage, so alerts come late.
          runbook: docs/runbook.md#dicewatcheventswaiting

      - alert: DicewatchAllRejected
        expr: max by (job) (dicewatch_notices{kind=~"all_rejected|all_skipped"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Every event is rejected or skipped, so nobody is watching the dice.
          runbook: docs/runbook.md#dicewatchallrejected

      - alert: DicewatchTopicSettingsWrong
        expr: max by (job) (dicewatch_notices{kind="topic_settings"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A topic's settings could lose rolls or state. The log names them.
          runbook: docs/runbook.md#dicewatchtopicsettingswrong

      - alert: DicewatchSettingsDiffer
        expr: max by (job) (dicewatch_notices{kind="settings_differ"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The instances disagree on their settings. The log says on which.
          runbook: docs/runbook.md#dicewatchsettingsdiffer

      - alert: DicewatchThrottled
        expr: max by (job) (dicewatch_notices{kind="throttled"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A quota on Kafka is slowing the daemon.
          runbook: docs/runbook.md#dicewatchthrottled

      - alert: DicewatchClockWrong
        expr: max by (job) (dicewatch_notices{kind="clock"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An instance's clock is far off.
          runbook: docs/runbook.md#dicewatchclockwrong

      - alert: DicewatchEvidenceNotKept
        expr: max by (job) (dicewatch_notices{kind="evidence_not_kept"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Cases or the throws behind alerts are not being kept.
          runbook: docs/runbook.md#dicewatchevidencenotkept

      - alert: DicewatchFeedFaulty
        expr: sum by (job) (dicewatch_faulty_tables) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A table's feed is faulty, and its rolls count against nobody.
          runbook: docs/runbook.md#dicewatchfeedfaulty

      - alert: DicewatchFewReplicas
        expr: max by (job) (dicewatch_notices{kind="few_replicas"}) == 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Some topics have too few replicas to survive the loss of a broker.
          runbook: docs/runbook.md#dicewatchfewreplicas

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
