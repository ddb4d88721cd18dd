# Give each receiver a way to notify. As they stand, alerts only show on Alertmanager's own page.
route:
  receiver: on-call
  group_by: [alertname, job]
  routes:
    # Tables' alerts too. To route those apart, match gambler_id=~"table:.*" in a route before this one.
    - receiver: surveillance
      matchers: ['alertname="CrookedDiceSuspected"']
      group_by: [alert_id]
      group_wait: 0s

receivers:
  - name: on-call
  - name: surveillance
