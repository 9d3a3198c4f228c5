rule_files: [../rules/pipeline.yaml]
tests:
  - name: BetastreamClicksStopped
    interval: 1m
    input_series:
      - series: 'betastream_impressions{job="b",instance="1"}'
        values: 0+1000x40
      - series: 'betastream_impressions{job="b",instance="2"}'
        values: 0+1000x40
      - series: 'betastream_clicks{job="b",instance="1"}'
        values: 0+10x20 200x20
      - series: 'betastream_clicks{job="b",instance="2"}'
        values: 0+10x20 200x20
      - series: 'betastream_caught_up{job="b",instance="1"}'
        values: 1x38 0
      - series: 'betastream_caught_up{job="b",instance="2"}'
        values: 1x38 0
    alert_rule_test:
      - {alertname: BetastreamClicksStopped, eval_time: 35m}
      - alertname: BetastreamClicksStopped
        eval_time: 38m
        exp_alerts:
          - exp_labels: {job: b, severity: critical}
            exp_annotations:
              summary: Impressions arrive, but no clicks.
              description: "About 79 clicks were expected in 15 minutes."
              runbook_url: docs/runbook.md#betastreamclicksstopped
      - {alertname: BetastreamClicksStopped, eval_time: 39m}

  - name: BetastreamLag
    interval: 1m
    input_series:
      - series: 'betastream_caught_up{job="b",instance="1"}'
        values: 1 0x9
      - series: 'betastream_caught_up{job="b",instance="2"}'
        values: 1 0x9
      - series: 'betastream_caught_up{job="b",instance="3"}'
        values: 1 0x9
    alert_rule_test:
      - {alertname: BetastreamLag, eval_time: 5m}
      - alertname: BetastreamLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: The figures are behind the stream, and change flags are withheld.
              description: "Some partition has not been read to its end for 5 minutes."
              runbook_url: docs/runbook.md#betastreamlag

  - name: BetastreamNoWorker
    interval: 1m
    input_series:
      - series: 'betastream_workers{job="b",instance="1",state="ready"}'
        values: 2 0x9
      - series: 'betastream_workers{job="b",instance="2",state="ready"}'
        values: 2 0x9
      - series: 'betastream_workers{job="b",instance="3",state="ready"}'
        values: 2 0x9
    alert_rule_test:
      - {alertname: BetastreamNoWorker, eval_time: 3m}
      - alertname: BetastreamNoWorker
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: b, severity: critical}
            exp_annotations:
              summary: No worker is counting.
              description: "No worker has reported itself ready for 3 minutes."
              runbook_url: docs/runbook.md#betastreamnoworker

  - name: BetastreamSettingsDisagree
    interval: 1m
    input_series:
      - series: 'betastream_settings_disagree{job="b",instance="1",setting="prior"}'
        values: 0 1x20
      - series: 'betastream_settings_disagree{job="b",instance="2",setting="prior"}'
        values: 0 1x20
    alert_rule_test:
      - {alertname: BetastreamSettingsDisagree, eval_time: 15m}
      - alertname: BetastreamSettingsDisagree
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: b, setting: prior, severity: warning}
            exp_annotations:
              summary: Workers or replicas of one store have different settings.
              description: "They differ in prior. /v1/summary says which processes do."
              runbook_url: docs/runbook.md#betastreamsettingsdisagree

  - name: BetastreamSettingsNotApplied
    interval: 1m
    input_series:
      - series: 'betastream_settings_edit_refused{job="b",instance="1"}'
        values: 0 1x3 0x9
      - series: 'betastream_settings_needing_restart{job="b",instance="1"}'
        values: 0x3 2x4 0x4
    alert_rule_test:
      - {alertname: BetastreamSettingsNotApplied, eval_time: 5m}
      - alertname: BetastreamSettingsNotApplied
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: An edit to the settings is not in force.
              description: It was refused, or it needs a restart. The log of serve says which, and why.
              runbook_url: docs/runbook.md#betastreamsettingsnotapplied
      - {alertname: BetastreamSettingsNotApplied, eval_time: 9m}

  - name: BetastreamLostEvents
    interval: 1m
    input_series:
      - series: 'betastream_halted_partitions{job="b",instance="1"}'
        values: 0 1x4 0x90
      - series: 'betastream_lost_records{job="b",instance="1"}'
        values: 0 70x95
    alert_rule_test:
      - {alertname: BetastreamLostEvents, eval_time: 1m}
      - alertname: BetastreamLostEvents
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: b, severity: critical}
            exp_annotations:
              summary: Records left Kafka before they were counted, or a topic was recreated.
              description: "The workers' logs say which and how many."
              runbook_url: docs/runbook.md#betastreamlostevents
      - {alertname: BetastreamLostEvents, eval_time: 70m}

  - name: BetastreamRollback
    interval: 1m
    input_series:
      - series: 'betastream_rollbacks_total{job="b",instance="1"}'
        values: 0 1x90
      - series: 'betastream_rollbacks_total{job="b",instance="2"}'
        values: 0 1x90
      - series: 'betastream_rollbacks_total{job="b",instance="3"}'
        values: 0 1x90
    alert_rule_test:
      - {alertname: BetastreamRollback, eval_time: 1m}
      - alertname: BetastreamRollback
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: Redis went back to an earlier state.
              description: "The stream was replayed, but loads, resets and removals were not."
              runbook_url: docs/runbook.md#betastreamrollback
      - {alertname: BetastreamRollback, eval_time: 70m}

  - name: BetastreamStaleSurvey
    interval: 1m
    input_series:
      - series: 'betastream_last_survey_timestamp_seconds{job="b",instance="1"}'
        values: 0x20
      - series: 'betastream_survey_duration_seconds{job="b",instance="1"}'
        values: 1x20
      - series: 'betastream_redis_up{job="b",instance="1"}'
        values: 1x15 0
    alert_rule_test:
      - {alertname: BetastreamStaleSurvey, eval_time: 12m}
      - alertname: BetastreamStaleSurvey
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: No survey has finished for a long time.
              description: "Per-ad series, lists and priors are not being refreshed."
              runbook_url: docs/runbook.md#betastreamstalesurvey
      - {alertname: BetastreamStaleSurvey, eval_time: 16m}

  - name: BetastreamStoreNearlyFull
    interval: 1m
    input_series:
      - series: 'betastream_store_fullness_ratio{job="b",instance="1"}'
        values: 0.9 0.95x9
      - series: 'betastream_store_fullness_ratio{job="b",instance="2"}'
        values: 0.9 0.95x9
      - series: 'betastream_store_fullness_ratio{job="b",instance="3"}'
        values: 0.9 0.95x9
    alert_rule_test:
      - {alertname: BetastreamStoreNearlyFull, eval_time: 5m}
      - alertname: BetastreamStoreNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: The store is near its limit of ads or of cells.
              description: "It holds 95% of store.max_ads or of store.max_cells."
              runbook_url: docs/runbook.md#betastreamstorenearlyfull

  - name: BetastreamRedisDown
    interval: 1m
    input_series:
      - series: 'betastream_redis_up{job="b",instance="1"}'
        values: 0x20
      - series: 'betastream_redis_up{job="b",instance="2"}'
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: BetastreamRedisDown, eval_time: 11m}
      - alertname: BetastreamRedisDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: b, severity: critical}
            exp_annotations:
              summary: No replica can read Redis.
              description: "Nothing is counted or served, and no alert about ads can fire."
              runbook_url: docs/runbook.md#betastreamredisdown

  - name: BetastreamAbsent
    interval: 1m
    input_series:
      - series: 'betastream_build_info{job="b",instance="1"}'
        values: 1x4 stale
      - series: 'betastream_build_info{job="alive",instance="2"}'
        values: 1x4 stale
      - series: 'betastream_build_info{job="alive",instance="3"}'
        values: 1x9
    alert_rule_test:
      - {alertname: BetastreamAbsent, eval_time: 6m}
      - alertname: BetastreamAbsent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: b, severity: critical}
            exp_annotations: &absent
              summary: Prometheus cannot scrape betastream.
              description: "No alert about ads can fire."
              runbook_url: docs/runbook.md#betastreamabsent

  - name: BetastreamAbsent when it was never scraped
    interval: 1m
    alert_rule_test:
      - alertname: BetastreamAbsent
        eval_time: 2m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *absent}]
