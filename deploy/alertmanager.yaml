# One notification for each kind of alert, however many campaigns it covers.
route:
  receiver: team
  group_by: [alertname]
  group_wait: 1m
  repeat_interval: 12h

receivers:
  - name: team # Add slack_configs, pagerduty_configs or the like. Until then, alerts show only in the web interface.

inhibit_rules:
  - source_matchers: ['alertname = BetastreamClicksStopped']
    target_matchers: ['alertname =~ "Betastream(CtrDrop|BelowTarget|PriorConflict)"']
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
