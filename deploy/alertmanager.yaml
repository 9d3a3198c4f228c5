templates: [alertmanager.tmpl]

route:
  receiver: team
  # One notification for each kind of alert, however many campaigns it covers.
  group_by: [alertname, job]
  group_wait: 1m
  repeat_interval: 12h
  routes:
    # One notification for each incident, so that a new cause is never hidden behind an old one.
    - matchers: ['alertname =~ "Betastream(CtrDrop|CtrSpike|DeliveryDrop)"']
      group_by: [alertname, job, scope, name]
      group_wait: 10s
      routes:
        - matchers: [severity = critical]
          receiver: pager
    # One digest, at most once a day.
    - matchers: [alertname = BetastreamLowEvidence]
      group_wait: 10m
      group_interval: 24h
      repeat_interval: 72h
    - matchers: [severity = critical]
      receiver: pager

# Add slack_configs, email_configs, webhook_configs or the like to both. Until then, alerts show only in the web
# interface. The templates replace Alertmanager's defaults, so a receiver needs no more than its address:
#
#   slack_configs: [{api_url_file: /run/secrets/slack, channel: "#ads", send_resolved: true}]
receivers:
  - name: team
  - name: pager

inhibit_rules:
  # An incident that has become critical must not be reported as resolved.
  - source_matchers: [severity = critical, 'scope != ""']
    target_matchers: [severity = warning]
    equal: [alertname, job, scope, name]
  - source_matchers: ['alertname = BetastreamCtrDrop', 'scope = store']
    target_matchers: ['alertname = BetastreamClicksStopped']
    equal: [job]
  - source_matchers: ['alertname = BetastreamClicksStopped']
    target_matchers: ['alertname =~ "Betastream(BelowTarget|PriorConflict)"']
    equal: [job]
  - source_matchers: ['alertname =~ "Betastream(NoWorker|LostEvents)"']
    target_matchers: ['alertname = BetastreamLag']
    equal: [job]
  - source_matchers: ['alertname = BetastreamNeverClicked']
    target_matchers: ['alertname = BetastreamBelowTarget']
    equal: [job]
  - source_matchers: ['alertname = BetastreamLowEvidence']
    target_matchers: ['alertname = BetastreamPriorSensitive']
    equal: [job, campaign]
