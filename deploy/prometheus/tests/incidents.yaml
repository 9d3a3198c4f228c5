# Two replicas give one alert, and it goes on when its summary changes.
rule_files: [../rules/incidents.yaml]
tests:
  - name: BetastreamCtrDrop
    interval: 1m
    input_series:
      - series: 'betastream_incident_info{instance="1",job="b",kind="ctr_drop",scope="segment",name="placement=side",severity="critical",summary="at first"}'
        values: 1 stale
      - series: 'betastream_incident_info{instance="1",job="b",kind="ctr_drop",scope="segment",name="placement=side",severity="critical",summary="later"}'
        values: _ 1x2 stale
      - series: 'betastream_incident_info{instance="2",job="b",kind="ctr_drop",scope="segment",name="placement=side",severity="critical",summary="later"}'
        values: _ 1x2 stale
    alert_rule_test:
      - {alertname: BetastreamCtrDrop, eval_time: 0m}
      - alertname: BetastreamCtrDrop
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: b, kind: ctr_drop, scope: segment, name: "placement=side", severity: critical}
            exp_annotations:
              summary: A CTR has dropped.
              description: later
              page_url: http://127.0.0.1:8000/#segment=placement%3Dside
              runbook_url: docs/runbook.md#betastreamctrdrop
      - {alertname: BetastreamCtrDrop, eval_time: 7m}

  - name: BetastreamCtrSpike
    interval: 1m
    external_labels: {ads_page_url: "https://ads.example"}
    input_series:
      - series: 'betastream_incident_info{instance="1",job="b",kind="ctr_spike",scope="ad",name="a&b c",campaign="c",severity="warning",summary="at first"}'
        values: 1 stale
      - series: 'betastream_incident_info{instance="1",job="b",kind="ctr_spike",scope="ad",name="a&b c",campaign="c",severity="warning",summary="later"}'
        values: _ 1x2 stale
      - series: 'betastream_incident_info{instance="2",job="b",kind="ctr_spike",scope="ad",name="a&b c",campaign="c",severity="warning",summary="later"}'
        values: _ 1x2 stale
    alert_rule_test:
      - {alertname: BetastreamCtrSpike, eval_time: 0m}
      - alertname: BetastreamCtrSpike
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: b, kind: ctr_spike, scope: ad, name: "a&b c", campaign: c, severity: warning}
            exp_annotations:
              summary: A CTR has spiked.
              description: later
              page_url: https://ads.example/#ad=a%26b+c
              runbook_url: docs/runbook.md#betastreamctrspike
      - {alertname: BetastreamCtrSpike, eval_time: 7m}

  - name: BetastreamDeliveryDrop
    interval: 1m
    input_series:
      - series: 'betastream_incident_info{instance="1",job="b",kind="delivery_drop",scope="campaign",name="c",campaign="c",severity="info",summary="at first"}'
        values: 1 stale
      - series: 'betastream_incident_info{instance="1",job="b",kind="delivery_drop",scope="campaign",name="c",campaign="c",severity="info",summary="later"}'
        values: _ 1x2 stale
      - series: 'betastream_incident_info{instance="2",job="b",kind="delivery_drop",scope="campaign",name="c",campaign="c",severity="info",summary="later"}'
        values: _ 1x2 stale
    alert_rule_test:
      - {alertname: BetastreamDeliveryDrop, eval_time: 0m}
      - alertname: BetastreamDeliveryDrop
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: b, kind: delivery_drop, scope: campaign, name: "c", campaign: c, severity: info}
            exp_annotations:
              summary: Impressions have dropped.
              description: later
              page_url: http://127.0.0.1:8000/#campaign=c
              runbook_url: docs/runbook.md#betastreamdeliverydrop
      - {alertname: BetastreamDeliveryDrop, eval_time: 7m}
