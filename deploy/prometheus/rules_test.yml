# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]

tests:
  - name: down only once the last instance is
    interval: 1m
    input_series:
      - {series: 'up{job="dicewatch", instance="a"}', values: 1x2 0x17}
      - {series: 'up{job="dicewatch", instance="b"}', values: 1x10 0x9}
    alert_rule_test:
      - {eval_time: 10m, alertname: DicewatchDown}
      - eval_time: 14m
        alertname: DicewatchDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No instance answers, so nobody is watching the dice.
              runbook: docs/runbook.md#dicewatchdown

  - name: stalled, but not for a moment's fault, whatever gap another instance has
    interval: 1m
    input_series:
      - {series: 'dicewatch_gaps{job="dicewatch", instance="b"}', values: 1x7}
      - {series: 'dicewatch_healthy{job="dicewatch", instance="a"}', values: 1 0 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: DicewatchStalled}
      - eval_time: 6m
        alertname: DicewatchStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: dicewatch, instance: a}
            exp_annotations:
              summary: a is making no progress. Its /healthz says why.
              runbook: docs/runbook.md#dicewatchstalled

  - name: a gap on any instance, which pages once
    interval: 1m
    input_series:
      - {series: 'dicewatch_gaps{job="dicewatch", instance="a"}', values: 0 0 0}
      - {series: 'dicewatch_gaps{job="dicewatch", instance="b"}', values: 0 0 1x5}
      - {series: 'dicewatch_healthy{job="dicewatch", instance="b"}', values: 1 1 0x5}
    alert_rule_test:
      - {eval_time: 6m, alertname: DicewatchStalled}
      - {eval_time: 1m, alertname: DicewatchDataLost}
      - eval_time: 2m
        alertname: DicewatchDataLost
        exp_alerts:
          - exp_labels: {severity: critical, job: dicewatch}
            exp_annotations:
              summary: Data is missing, and somebody has to accept the loss. /healthz says whether watching goes on.
              runbook: docs/runbook.md#dicewatchdatalost

  - name: a backlog that grows, but not one that drains
    interval: 1m
    input_series:
      - {series: 'dicewatch_backlog_messages{job="dicewatch", stage="router"}', values: 0+500x30}
      - {series: 'dicewatch_backlog_messages{job="dicewatch", stage="shard"}', values: 900000-9000x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: DicewatchBacklogGrowing}
      - eval_time: 20m
        alertname: DicewatchBacklogGrowing
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch, stage: router}
            exp_annotations:
              summary: The router stage is falling behind, so alerts come late.
              runbook: docs/runbook.md#dicewatchbackloggrowing

  - name: a silent feed, but not an instance that stands by
    interval: 1m
    input_series:
      - {series: 'dicewatch_events_total{job="dicewatch", instance="a"}', values: 0+60x20 1200x20}
      - {series: 'dicewatch_events_total{job="dicewatch", instance="b"}', values: 0x41}
    alert_rule_test:
      - {eval_time: 30m, alertname: DicewatchFeedSilent}
      - eval_time: 36m
        alertname: DicewatchFeedSilent
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch}
            exp_annotations:
              summary: No table has sent an event for 15 minutes.
              runbook: docs/runbook.md#dicewatchfeedsilent

  - name: many rejects, but not a trickle
    interval: 1m
    input_series:
      - {series: 'dicewatch_events_total{job="dicewatch"}', values: 0+1000x40}
      - {series: 'dicewatch_rejected_total{job="dicewatch", reason="bad_face"}', values: 0x15 100+100x24}
      - {series: 'dicewatch_rejected_total{job="dicewatch", reason="bad_time"}', values: 0+2x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: DicewatchRejectsRising}
      - eval_time: 30m
        alertname: DicewatchRejectsRising
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch, reason: bad_face}
            exp_annotations:
              summary: Over 1% of events are rejected as bad_face, and go unwatched.
              runbook: docs/runbook.md#dicewatchrejectsrising

  - name: a drifting model, until it is pinned
    interval: 1m
    input_series:
      - {series: 'dicewatch_transition_probability{job="dicewatch", from="fair", to="loaded"}', values: 0.02x60}
      - {series: 'dicewatch_transition_probability{job="dicewatch", from="loaded", to="fair"}', values: 0.07x60}
      - {series: 'dicewatch_configured_transition_probability{job="dicewatch", from="fair", to="loaded"}', values: 0.05x60}
      - {series: 'dicewatch_configured_transition_probability{job="dicewatch", from="loaded", to="fair"}', values: 0.05x60}
      - {series: 'dicewatch_model_pinned{job="dicewatch"}', values: 0x45 1x14}
    alert_rule_test:
      - eval_time: 40m
        alertname: DicewatchModelDrifting
        exp_alerts:
          - exp_labels: {severity: info, job: dicewatch, from: fair, to: loaded}
            exp_annotations:
              summary: The estimate for fair to loaded is off the configured one by more than a factor of 2.
              runbook: docs/runbook.md#dicewatchmodeldrifting
      - {eval_time: 50m, alertname: DicewatchModelDrifting}

  - name: a forwarder that is stuck, and one that is gone
    interval: 1m
    input_series:
      - series: 'dicewatch_forward_progress_timestamp_seconds{job="dicewatch-forward", instance="a", target="webhook"}'
        values: 0+60x10 600x10
      - {series: 'up{job="dicewatch-forward", instance="b"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 12m, alertname: DicewatchForwarderStuck}
      - eval_time: 17m
        alertname: DicewatchForwarderStuck
        exp_alerts:
          - exp_labels: {severity: critical, job: dicewatch-forward, instance: a, target: webhook}
            exp_annotations:
              summary: Alerts are not getting through a.
              runbook: docs/runbook.md#dicewatchforwarderstuck
          - exp_labels: {severity: critical, job: dicewatch-forward, instance: b}
            exp_annotations:
              summary: Alerts are not getting through b.
              runbook: docs/runbook.md#dicewatchforwarderstuck

  - name: DicewatchEventsWaiting once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_oldest_waiting_seconds{job="dicewatch", stage="router"}', values: 0x14 61x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: DicewatchEventsWaiting}
      - eval_time: 20m
        alertname: DicewatchEventsWaiting
        exp_alerts:
          - exp_labels: {severity: critical, job: dicewatch, stage: router}
            exp_annotations:
              summary: Events have waited over a minute for the router stage, so alerts come late.
              runbook: docs/runbook.md#dicewatcheventswaiting

  - name: DicewatchAllRejected once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="all_skipped"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DicewatchAllRejected}
      - eval_time: 16m
        alertname: DicewatchAllRejected
        exp_alerts:
          - exp_labels: {severity: critical, job: dicewatch}
            exp_annotations:
              summary: Every event is rejected or skipped, so nobody is watching the dice.
              runbook: docs/runbook.md#dicewatchallrejected

  - name: DicewatchTopicSettingsWrong once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="topic_settings"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DicewatchTopicSettingsWrong}
      - eval_time: 16m
        alertname: DicewatchTopicSettingsWrong
        exp_alerts:
          - exp_labels: {severity: critical, job: dicewatch}
            exp_annotations:
              summary: A topic's settings could lose rolls or state. The log names them.
              runbook: docs/runbook.md#dicewatchtopicsettingswrong

  - name: DicewatchSettingsDiffer once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="settings_differ"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: DicewatchSettingsDiffer}
      - eval_time: 25m
        alertname: DicewatchSettingsDiffer
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch}
            exp_annotations:
              summary: The instances disagree on their settings. The log says on which.
              runbook: docs/runbook.md#dicewatchsettingsdiffer

  - name: DicewatchThrottled once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="throttled"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: DicewatchThrottled}
      - eval_time: 25m
        alertname: DicewatchThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch}
            exp_annotations:
              summary: A quota on Kafka is slowing the daemon.
              runbook: docs/runbook.md#dicewatchthrottled

  - name: DicewatchClockWrong once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="clock"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: DicewatchClockWrong}
      - eval_time: 20m
        alertname: DicewatchClockWrong
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch}
            exp_annotations:
              summary: An instance's clock is far off.
              runbook: docs/runbook.md#dicewatchclockwrong

  - name: DicewatchEvidenceNotKept once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="evidence_not_kept"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: DicewatchEvidenceNotKept}
      - eval_time: 25m
        alertname: DicewatchEvidenceNotKept
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch}
            exp_annotations:
              summary: Cases or the throws behind alerts are not being kept.
              runbook: docs/runbook.md#dicewatchevidencenotkept

  - name: DicewatchFeedFaulty once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_faulty_tables{job="dicewatch"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: DicewatchFeedFaulty}
      - eval_time: 20m
        alertname: DicewatchFeedFaulty
        exp_alerts:
          - exp_labels: {severity: warning, job: dicewatch}
            exp_annotations:
              summary: A table's feed is faulty, and its rolls count against nobody.
              runbook: docs/runbook.md#dicewatchfeedfaulty

  - name: DicewatchFewReplicas once it has lasted
    interval: 1m
    input_series:
      - {series: 'dicewatch_notices{job="dicewatch", kind="few_replicas"}', values: 0x14 1x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: DicewatchFewReplicas}
      - eval_time: 25m
        alertname: DicewatchFewReplicas
        exp_alerts:
          - exp_labels: {severity: info, job: dicewatch}
            exp_annotations:
              summary: Some topics have too few replicas to survive the loss of a broker.
              runbook: docs/runbook.md#dicewatchfewreplicas
