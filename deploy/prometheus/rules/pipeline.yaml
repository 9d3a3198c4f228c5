# Totals dip when Redis goes back in time, which rate() would take for a reset; hence delta().
groups:
  - name: betastream-pipeline
    rules:
      - alert: BetastreamClicksStopped
        expr: |
          max by (job) (
            delta(betastream_impressions[15m]) * betastream_clicks / betastream_impressions > 20
            and changes(betastream_clicks[15m]) == 0
            and betastream_caught_up == 1
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Impressions arrive, but no clicks.
          description: >-
            About {{ $value | printf "%.0f" }} clicks were expected in 15 minutes.
          runbook_url: docs/runbook.md#betastreamclicksstopped

      - alert: BetastreamLag
        expr: max by (job) (betastream_caught_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The figures are behind the stream, and change flags are withheld.
          description: Some partition has not been read to its end for 5 minutes.
          runbook_url: docs/runbook.md#betastreamlag

      - alert: BetastreamNoWorker
        expr: max by (job) (betastream_workers{state="ready"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No worker is counting.
          description: No worker has reported itself ready for 3 minutes.
          runbook_url: docs/runbook.md#betastreamnoworker

      # A rolling deploy disagrees for a few minutes.
      - alert: BetastreamSettingsDisagree
        expr: max by (job, setting) (betastream_settings_disagree) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers or replicas of one store have different settings.
          description: They differ in {{ $labels.setting }}. /v1/summary says which processes do.
          runbook_url: docs/runbook.md#betastreamsettingsdisagree

      - alert: BetastreamSettingsNotApplied
        expr: max by (job) (betastream_settings_edit_refused + betastream_settings_needing_restart) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An edit to the settings is not in force.
          description: It was refused, or it needs a restart. The log of serve says which, and why.
          runbook_url: docs/runbook.md#betastreamsettingsnotapplied

      - alert: BetastreamLostEvents
        expr: |
          max by (job) (betastream_halted_partitions) > 0
          or max by (job) (delta(betastream_lost_records[1h])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Records left Kafka before they were counted, or a topic was recreated.
          description: The workers' logs say which and how many.
          runbook_url: docs/runbook.md#betastreamlostevents

      - alert: BetastreamRollback
        expr: max by (job) (delta(betastream_rollbacks_total[1h])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Redis went back to an earlier state.
          description: The stream was replayed, but loads, resets and removals were not.
          runbook_url: docs/runbook.md#betastreamrollback

      - alert: BetastreamStaleSurvey
        expr: |
          min by (job) (time() - betastream_last_survey_timestamp_seconds - 4 * betastream_survey_duration_seconds) > 600
          and max by (job) (betastream_redis_up) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No survey has finished for a long time.
          description: Per-ad series, lists and priors are not being refreshed.
          runbook_url: docs/runbook.md#betastreamstalesurvey

      - alert: BetastreamStoreNearlyFull
        expr: max by (job) (betastream_store_fullness_ratio) > 0.9 or max by (job) (betastream_cell_fullness_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store is near its limit of ads or of cells.
          description: >-
            It holds {{ $value | humanizePercentage }} of store.max_ads or of store.max_cells.
          runbook_url: docs/runbook.md#betastreamstorenearlyfull

      - alert: BetastreamRedisDown
        expr: max by (job) (betastream_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can read Redis.
          description: Nothing is counted or served, and no alert about ads can fire.
          runbook_url: docs/runbook.md#betastreamredisdown

      # Each store is a job. One that has been gone for a day is taken to be retired, unless it was the last.
      - alert: BetastreamAbsent
        expr: |
          group by (job) (last_over_time(betastream_build_info[1d])) unless group by (job) (betastream_build_info)
          or absent_over_time(betastream_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape betastream.
          description: No alert about ads can fire.
          runbook_url: docs/runbook.md#betastreamabsent
