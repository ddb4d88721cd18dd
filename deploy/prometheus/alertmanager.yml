# Give each receiver a way to notify. As they stand, alerts only show on Alertmanager's own page.
route:
  receiver: on-call
  group_by: [alertname, job]
  routes:
    - receiver: surveillance
      matchers: ['alertname="CrookedDiceSuspected"']
      group_by: [alert_id]
      group_wait: 0s

receivers:
  - name: on-call
  - name: surveillance
