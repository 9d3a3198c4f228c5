# Three replicas give one alert. Of the two ads that raise it, only one is exported.
rule_files: [../rules/ads.yaml]
tests:
  - name: BetastreamLowEvidence
    interval: 1m
    input_series:
      - series: 'betastream_campaign_alerting_ads{job="b",instance="1",campaign="c",flag="low_evidence"}'
        values: 2x6 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="2",campaign="c",flag="low_evidence"}'
        values: 2x6 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="3",campaign="c",flag="low_evidence"}'
        values: 2x6 0x5
      - series: 'betastream_ad_alerting{job="b",instance="1",campaign="c",flag="low_evidence",ad_id="a"}'
        values: 1x6
      - series: 'betastream_campaign_low_evidence_impressions{job="b",instance="1",campaign="c"}'
        values: 900x6
      - series: 'betastream_campaign_low_evidence_impressions{job="b",instance="1",campaign="d"}'
        values: 1200x6
      - series: 'betastream_campaign_low_evidence_impressions{job="b",instance="1",campaign="e"}'
        values: 0x6
    alert_rule_test:
      - {alertname: BetastreamLowEvidence, eval_time: 4m}
      - alertname: BetastreamLowEvidence
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: b, campaign: c, severity: warning}
            exp_annotations:
              summary: Ads have been shown for a long time on too little evidence.
              description: '2 in campaign "c". Among those exported: "a"'
              digest: "\"d\": 1200 impressions\n\"c\": 900 impressions\n"
              page_url: http://127.0.0.1:8000/
              runbook_url: docs/runbook.md#betastreamlowevidence
      - {alertname: BetastreamLowEvidence, eval_time: 7m}

  - name: BetastreamLowEvidenceTraffic
    interval: 1m
    input_series:
      - series: 'betastream_campaign_low_evidence_traffic_ratio{job="b",instance="1",campaign="c"}'
        values: 0.4x9 0.6x30
      - series: 'betastream_campaign_low_evidence_traffic_ratio{job="b",instance="2",campaign="c"}'
        values: 0.4x9 0.6x30
      - series: 'betastream_campaign_low_evidence_traffic_ratio{job="b",instance="3",campaign="c"}'
        values: 0.4x9 0.6x30
    alert_rule_test:
      - {alertname: BetastreamLowEvidenceTraffic, eval_time: 24m}
      - alertname: BetastreamLowEvidenceTraffic
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: b, campaign: c, severity: warning}
            exp_annotations:
              summary: Most of a campaign's traffic goes to ads that cannot be judged.
              description: '60% of the impressions of campaign "c".'
              runbook_url: docs/runbook.md#betastreamlowevidencetraffic

  - name: BetastreamPriorSensitive
    interval: 1m
    input_series:
      - series: 'betastream_campaign_alerting_ads{job="b",instance="1",campaign="c",flag="prior_sensitive"}'
        values: 2x61 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="2",campaign="c",flag="prior_sensitive"}'
        values: 2x61 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="3",campaign="c",flag="prior_sensitive"}'
        values: 2x61 0x5
      - series: 'betastream_ad_alerting{job="b",instance="1",campaign="c",flag="prior_sensitive",ad_id="a"}'
        values: 1x61
    alert_rule_test:
      - {alertname: BetastreamPriorSensitive, eval_time: 59m}
      - alertname: BetastreamPriorSensitive
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: b, campaign: c, severity: info}
            exp_annotations:
              summary: Ads' estimates depend on the prior.
              description: '2 in campaign "c". Among those exported: "a"'
              runbook_url: docs/runbook.md#betastreampriorsensitive
      - {alertname: BetastreamPriorSensitive, eval_time: 62m}

  - name: BetastreamPriorConflict
    interval: 1m
    input_series:
      - series: 'betastream_campaign_alerting_ads{job="b",instance="1",campaign="c",flag="prior_conflict"}'
        values: 2x61 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="2",campaign="c",flag="prior_conflict"}'
        values: 2x61 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="3",campaign="c",flag="prior_conflict"}'
        values: 2x61 0x5
      - series: 'betastream_ad_alerting{job="b",instance="1",campaign="c",flag="prior_conflict",ad_id="a"}'
        values: 1x61
    alert_rule_test:
      - {alertname: BetastreamPriorConflict, eval_time: 59m}
      - alertname: BetastreamPriorConflict
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: b, campaign: c, severity: info}
            exp_annotations:
              summary: Ads' counts contradict their prior.
              description: '2 in campaign "c". Among those exported: "a"'
              runbook_url: docs/runbook.md#betastreampriorconflict
      - {alertname: BetastreamPriorConflict, eval_time: 62m}

  - name: BetastreamBelowTarget
    interval: 1m
    input_series:
      - series: 'betastream_campaign_alerting_ads{job="b",instance="1",campaign="c",flag="below_target"}'
        values: 2x16 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="2",campaign="c",flag="below_target"}'
        values: 2x16 0x5
      - series: 'betastream_campaign_alerting_ads{job="b",instance="3",campaign="c",flag="below_target"}'
        values: 2x16 0x5
      - series: 'betastream_ad_alerting{job="b",instance="1",campaign="c",flag="below_target",ad_id="a"}'
        values: 1x16
    alert_rule_test:
      - {alertname: BetastreamBelowTarget, eval_time: 14m}
      - alertname: BetastreamBelowTarget
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: b, campaign: c, severity: warning}
            exp_annotations:
              summary: Ads are below their target CTR.
              description: '2 in campaign "c". Among those exported: "a"'
              runbook_url: docs/runbook.md#betastreambelowtarget
      - {alertname: BetastreamBelowTarget, eval_time: 17m}

  - name: BetastreamIntervalsStray
    interval: 1m
    input_series:
      - series: 'betastream_interval_coverage_ratio{job="narrow",expected_clicks="all",level="0.95"}'
        values: 0.89x70
      - series: 'betastream_checked_predictions{job="narrow",expected_clicks="all"}'
        values: 10000x70
      - series: 'betastream_interval_coverage_ratio{job="nearly-narrow",expected_clicks="all",level="0.95"}'
        values: 0.895x70
      - series: 'betastream_checked_predictions{job="nearly-narrow",expected_clicks="all"}'
        values: 10000x70
      - series: 'betastream_interval_coverage_ratio{job="few-days",expected_clicks="all",level="0.95"}'
        values: 0.8x70
      - series: 'betastream_checked_predictions{job="few-days",expected_clicks="all"}'
        values: 25x70
      - series: 'betastream_interval_coverage_ratio{job="wide",expected_clicks="all",level="0.95"}'
        values: 0.985x70
      - series: 'betastream_checked_predictions{job="wide",expected_clicks="all"}'
        values: 10000x70
      - series: 'betastream_interval_coverage_ratio{job="nearly-wide",expected_clicks="all",level="0.95"}'
        values: 0.982x70
      - series: 'betastream_checked_predictions{job="nearly-wide",expected_clicks="all"}'
        values: 10000x70
    alert_rule_test:
      - {alertname: BetastreamIntervalsStray, eval_time: 59m}
      - alertname: BetastreamIntervalsStray
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: narrow, severity: warning}
            exp_annotations:
              summary: Predictions have not held as often as they should.
              description: 89% of the ads' last seven days fell inside their 95% intervals.
              runbook_url: docs/runbook.md#betastreamintervalsstray
          - exp_labels: {job: wide, severity: warning}
            exp_annotations:
              summary: Predictions have not held as often as they should.
              description: 98.5% of the ads' last seven days fell inside their 95% intervals.
              runbook_url: docs/runbook.md#betastreamintervalsstray
