# The traffic is 2,000 impressions and 10 clicks a minute: a CTR of 0.5%.
rule_files: [../rules/counting.yaml]
tests:
  # Half of the clicks are a quarter of a percent of the events. The stores `behind` and `few` stay quiet.
  - name: BetastreamClicksWithoutImpressions
    interval: 1m
    input_series:
      - series: 'betastream_read_events_total{job="b",instance="1",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="b",instance="1",kind="click"}'
        values: 0+10x40
      - series: 'betastream_read_events_total{job="b",instance="2",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="b",instance="2",kind="click"}'
        values: 0+10x40
      - series: 'betastream_tallied_events{job="b",instance="1",kind="click",reason="orphan"}'
        values: 0+5x40
      - series: 'betastream_tallied_events{job="b",instance="2",kind="click",reason="orphan"}'
        values: 0+5x40
      - series: 'betastream_tallied_events{job="b",instance="1",kind="click",reason="unmatched"}'
        values: 0+5x40
      - series: 'betastream_caught_up{job="b",instance="1"}'
        values: 1x40
      - series: 'betastream_read_events_total{job="behind",instance="1",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="behind",instance="1",kind="click"}'
        values: 0+10x40
      - series: 'betastream_tallied_events{job="behind",instance="1",kind="click",reason="orphan"}'
        values: 0+5x40
      - series: 'betastream_caught_up{job="behind",instance="1"}'
        values: 0x40
      - series: 'betastream_read_events_total{job="few",instance="1",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="few",instance="1",kind="click"}'
        values: 0+10x40
      - series: 'betastream_tallied_events{job="few",instance="1",kind="click",reason="orphan"}'
        values: 0+0.9x40
      - series: 'betastream_caught_up{job="few",instance="1"}'
        values: 1x40
    alert_rule_test:
      - {alertname: BetastreamClicksWithoutImpressions, eval_time: 5m}
      - alertname: BetastreamClicksWithoutImpressions
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: b, kind: click, reason: orphan, severity: warning}
            exp_annotations:
              summary: Many clicks find no impression with their id.
              description: "50% of the clicks are orphan, and do not count."
              runbook_url: docs/runbook.md#betastreamclickswithoutimpressions
          - exp_labels: {job: b, kind: click, reason: unmatched, severity: warning}
            exp_annotations:
              summary: Many clicks find no impression with their id.
              description: "50% of the clicks are unmatched, and count all the same."
              runbook_url: docs/runbook.md#betastreamclickswithoutimpressions

  - name: BetastreamLateEvents
    interval: 1m
    input_series:
      - series: 'betastream_read_events_total{job="b",instance="1",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="b",instance="1",kind="click"}'
        values: 0+10x40
      - series: 'betastream_tallied_events{job="b",instance="1",kind="click",reason="unchecked"}'
        values: 0+5x40
      - series: 'betastream_tallied_events{job="b",instance="1",kind="impression",reason="unchecked"}'
        values: 0+190x40
    alert_rule_test:
      - {alertname: BetastreamLateEvents, eval_time: 5m}
      - alertname: BetastreamLateEvents
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: b, kind: click, reason: unchecked, severity: warning}
            exp_annotations:
              summary: Events count without being checked for copies.
              description: "50% of the clicks come too late for the join, or find it full."
              runbook_url: docs/runbook.md#betastreamlateevents

  - name: BetastreamMostEventsSkipped
    interval: 1m
    input_series:
      - series: 'betastream_read_events_total{job="b",instance="1",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="b",instance="1",kind="click"}'
        values: 0+10x40
      - series: 'betastream_tallied_events{job="b",instance="1",kind="impression",reason="duplicate"}'
        values: 0+1200x40
      - series: 'betastream_tallied_events{job="b",instance="1",kind="click",reason="duplicate"}'
        values: 0+4.9x40
    alert_rule_test:
      - {alertname: BetastreamMostEventsSkipped, eval_time: 5m}
      - alertname: BetastreamMostEventsSkipped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: b, kind: impression, reason: duplicate, severity: warning}
            exp_annotations:
              summary: Most impressions, or most clicks, are being skipped.
              description: "60% of the impressions are skipped as duplicate."
              runbook_url: docs/runbook.md#betastreammosteventsskipped

  # Of all events, of the clicks alone, and of one topic alone.
  - name: BetastreamRejects
    interval: 1m
    input_series:
      - series: 'betastream_rejected_total{job="b",instance="1",reason="not_json"}'
        values: 0+500x40
      - series: 'betastream_rejected_total{job="b",instance="2",reason="not_json"}'
        values: 0+500x40
      - series: 'betastream_events_total{job="b",instance="1",topic="t"}'
        values: 0+999.9x40
      - series: 'betastream_events_total{job="b",instance="2",topic="t"}'
        values: 0+999.9x40
      - series: 'betastream_read_events_total{job="kind",instance="1",kind="impression"}'
        values: 0+2000x40
      - series: 'betastream_read_events_total{job="kind",instance="1",kind="click"}'
        values: 0+10x40
      - series: 'betastream_tallied_events{job="kind",instance="1",kind="click",reason="rejected"}'
        values: 0+5x40
      - series: 'betastream_rejected_total{job="kind",instance="1",reason="no_ad_id"}'
        values: 0+5x40
      - series: 'betastream_events_total{job="kind",instance="1",topic="t"}'
        values: 0+2005x40
      - series: 'betastream_rejected_total{job="topic",instance="1",reason="not_json"}'
        values: 0+5x40
      - series: 'betastream_topic_rejected_total{job="topic",instance="1",topic="clicks"}'
        values: 0+5x40
      - series: 'betastream_events_total{job="topic",instance="1",topic="clicks"}'
        values: 0+9.9x40
      - series: 'betastream_events_total{job="topic",instance="1",topic="impressions"}'
        values: 0+2000x40
    alert_rule_test:
      - {alertname: BetastreamRejects, eval_time: 10m}
      - alertname: BetastreamRejects
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: Events are being rejected.
              description: "0.50 rejects for each event, in the topic or the kind of event that has most."
              runbook_url: docs/runbook.md#betastreamrejects
          - exp_labels: {job: kind, severity: warning}
            exp_annotations:
              summary: Events are being rejected.
              description: "0.50 rejects for each event, in the topic or the kind of event that has most."
              runbook_url: docs/runbook.md#betastreamrejects
          - exp_labels: {job: topic, severity: warning}
            exp_annotations:
              summary: Events are being rejected.
              description: "0.50 rejects for each event, in the topic or the kind of event that has most."
              runbook_url: docs/runbook.md#betastreamrejects

  - name: BetastreamNeverClicked
    interval: 1m
    input_series:
      - series: 'betastream_impressions{job="b",instance="1"}'
        values: 0+2000x40
      - series: 'betastream_clicks{job="b",instance="1"}'
        values: 0x40
      - series: 'betastream_caught_up{job="b",instance="1"}'
        values: 1x40
      - series: 'betastream_impressions{job="clicked",instance="1"}'
        values: 0+2000x40
      - series: 'betastream_clicks{job="clicked",instance="1"}'
        values: 0x9 1x30
      - series: 'betastream_caught_up{job="clicked",instance="1"}'
        values: 1x40
    alert_rule_test:
      - {alertname: BetastreamNeverClicked, eval_time: 19m}
      - alertname: BetastreamNeverClicked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: The store has impressions, and has never counted a click.
              description: "It holds 40000 impressions."
              runbook_url: docs/runbook.md#betastreamneverclicked

  - name: BetastreamJoinNearlyFull
    interval: 1m
    input_series:
      - series: 'betastream_join_fullness_ratio{job="b",instance="1"}'
        values: 0.9 0.95x9
      - series: 'betastream_join_fullness_ratio{job="b",instance="2"}'
        values: 0.9 0.95x9
    alert_rule_test:
      - {alertname: BetastreamJoinNearlyFull, eval_time: 5m}
      - alertname: BetastreamJoinNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: The join is near its limit of open impression ids.
              description: "It holds 95% of join.max_ids."
              runbook_url: docs/runbook.md#betastreamjoinnearlyfull
