# Made from deploy/prometheus/rules by `make rules`. Edit the files there.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: betastream}
spec:
  groups:
    - name: betastream-ads
      rules:
        - alert: BetastreamLowEvidence
          expr: max by (job, campaign) (betastream_campaign_alerting_ads{flag="low_evidence"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Ads have been shown for a long time on too little evidence.
            description: >-
              {{ $value }} in campaign {{ printf "%q" $labels.campaign }}. Among those exported:
              {{- range printf "topk(10, max by (ad_id) (betastream_ad_alerting{job=%q,flag='low_evidence',campaign=%q}))"
              $labels.job $labels.campaign | query | sortByLabel "ad_id" }} {{ printf "%q" .Labels.ad_id }}{{ end }}
            # Alertmanager cannot sort by a number, so each of these alerts carries the whole list in its order.
            digest: |-
              {{ range printf "sort_desc(topk(20, max by (campaign) (betastream_campaign_low_evidence_impressions{job=%q}) > 0))"
              $labels.job | query }}{{ printf "%q" .Labels.campaign }}: {{ printf "%.0f" .Value }} impressions
              {{ end }}
            page_url: '{{ or $externalLabels.ads_page_url "http://127.0.0.1:8000" }}/'
            runbook_url: docs/runbook.md#betastreamlowevidence

        - alert: BetastreamLowEvidenceTraffic
          expr: max by (job, campaign) (betastream_campaign_low_evidence_traffic_ratio) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Most of a campaign's traffic goes to ads that cannot be judged.
            description: >-
              {{ $value | humanizePercentage }} of the impressions of campaign {{ printf "%q" $labels.campaign }}.
            runbook_url: docs/runbook.md#betastreamlowevidencetraffic

        - alert: BetastreamPriorSensitive
          expr: max by (job, campaign) (betastream_campaign_alerting_ads{flag="prior_sensitive"}) > 0
          for: 1h
          labels: {severity: info}
          annotations:
            summary: Ads' estimates depend on the prior.
            description: >-
              {{ $value }} in campaign {{ printf "%q" $labels.campaign }}. Among those exported:
              {{- range printf "topk(10, max by (ad_id) (betastream_ad_alerting{job=%q,flag='prior_sensitive',campaign=%q}))"
              $labels.job $labels.campaign | query | sortByLabel "ad_id" }} {{ printf "%q" .Labels.ad_id }}{{ end }}
            runbook_url: docs/runbook.md#betastreampriorsensitive

        - alert: BetastreamPriorConflict
          expr: max by (job, campaign) (betastream_campaign_alerting_ads{flag="prior_conflict"}) > 0
          for: 1h
          labels: {severity: info}
          annotations:
            summary: Ads' counts contradict their prior.
            description: >-
              {{ $value }} in campaign {{ printf "%q" $labels.campaign }}. Among those exported:
              {{- range printf "topk(10, max by (ad_id) (betastream_ad_alerting{job=%q,flag='prior_conflict',campaign=%q}))"
              $labels.job $labels.campaign | query | sortByLabel "ad_id" }} {{ printf "%q" .Labels.ad_id }}{{ end }}
            runbook_url: docs/runbook.md#betastreampriorconflict

        - alert: BetastreamBelowTarget
          expr: max by (job, campaign) (betastream_campaign_alerting_ads{flag="below_target"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Ads are below their target CTR.
            description: >-
              {{ $value }} in campaign {{ printf "%q" $labels.campaign }}. Among those exported:
              {{- range printf "topk(10, max by (ad_id) (betastream_ad_alerting{job=%q,flag='below_target',campaign=%q}))"
              $labels.job $labels.campaign | query | sortByLabel "ad_id" }} {{ printf "%q" .Labels.ad_id }}{{ end }}
            runbook_url: docs/runbook.md#betastreambelowtarget

        # The bounds allow for chance, and for ads that move together. They tighten as more days have been checked.
        - alert: BetastreamIntervalsStray
          expr: |
            max by (job) (betastream_interval_coverage_ratio{expected_clicks="all",level="0.95"})
              < 0.9 - 0.65 / sqrt(max by (job) (betastream_checked_predictions{expected_clicks="all"}))
            or
            max by (job) (betastream_interval_coverage_ratio{expected_clicks="all",level="0.95"})
              > 0.98 + 0.3 / sqrt(max by (job) (betastream_checked_predictions{expected_clicks="all"}))
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Predictions have not held as often as they should.
            description: >-
              {{ $value | humanizePercentage }} of the ads' last seven days fell inside their 95% intervals.
            runbook_url: docs/runbook.md#betastreamintervalsstray
    - name: betastream-counting
      rules:
        # A tally falls when a waiting click finds its impression; hence delta(). Under 5 events are no share.
        - record: job_kind_reason:betastream_tallied_events:ratio15m
          expr: |
            (max by (job, kind, reason) (delta(betastream_tallied_events[15m])) >= 5)
            / ignoring (reason) group_left ()
            (max by (job, kind) (delta(betastream_read_events_total[15m])) > 0)

        # While the impressions are behind, their clicks only seem to have none.
        - alert: BetastreamClicksWithoutImpressions
          expr: |
            job_kind_reason:betastream_tallied_events:ratio15m{reason=~"orphan|unmatched"} > 0.1
            and on (job) max by (job) (betastream_caught_up) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Many clicks find no impression with their id.
            description: >-
              {{ $value | humanizePercentage }} of the clicks are {{ $labels.reason }},
              and {{ if eq $labels.reason "orphan" }}do not count{{ else }}count all the same{{ end }}.
            runbook_url: docs/runbook.md#betastreamclickswithoutimpressions

        - alert: BetastreamLateEvents
          expr: job_kind_reason:betastream_tallied_events:ratio15m{reason="unchecked"} > 0.1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Events count without being checked for copies.
            description: >-
              {{ $value | humanizePercentage }} of the {{ $labels.kind }}s come too late for the join, or find it full.
            runbook_url: docs/runbook.md#betastreamlateevents

        - alert: BetastreamMostEventsSkipped
          expr: job_kind_reason:betastream_tallied_events:ratio15m{reason=~"duplicate|dropped|before_start"} > 0.5
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Most impressions, or most clicks, are being skipped.
            description: >-
              {{ $value | humanizePercentage }} of the {{ $labels.kind }}s are skipped as {{ $labels.reason }}.
            runbook_url: docs/runbook.md#betastreammosteventsskipped

        # An unreadable record has no kind, so its share is also taken of its topic.
        - alert: BetastreamRejects
          expr: |
            max by (job) (
              sum by (job) (max by (job, reason) (clamp_min(delta(betastream_rejected_total[10m]), 0)))
                / (1 + sum by (job) (max by (job, topic) (clamp_min(delta(betastream_events_total[10m]), 0))))
              or max by (job, topic) (delta(betastream_topic_rejected_total[10m]))
                / (1 + max by (job, topic) (clamp_min(delta(betastream_events_total[10m]), 0)))
              or job_kind_reason:betastream_tallied_events:ratio15m{reason="rejected"}
            ) > 0.01
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Events are being rejected.
            description: >-
              {{ $value | printf "%.2f" }} rejects for each event, in the topic or the kind of event that has most.
            runbook_url: docs/runbook.md#betastreamrejects

        # BetastreamClicksStopped goes by the store's CTR, and so cannot fire before the first click.
        - alert: BetastreamNeverClicked
          expr: max by (job) (betastream_impressions >= 10000 and betastream_clicks == 0 and betastream_caught_up == 1)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The store has impressions, and has never counted a click.
            description: >-
              It holds {{ $value | printf "%.0f" }} impressions.
            runbook_url: docs/runbook.md#betastreamneverclicked

        - alert: BetastreamJoinNearlyFull
          expr: max by (job) (betastream_join_fullness_ratio) > 0.9
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The join is near its limit of open impression ids.
            description: >-
              It holds {{ $value | humanizePercentage }} of join.max_ids.
            runbook_url: docs/runbook.md#betastreamjoinnearlyfull
    - name: betastream-incidents
      rules:
        - alert: BetastreamCtrDrop
          expr: max by (job, kind, scope, name, campaign, severity) (betastream_incident_info{kind="ctr_drop"})
          for: 1m
          keep_firing_for: 3m
          annotations:
            summary: A CTR has dropped.
            description: &line >-
              {{ range printf "topk(1, betastream_incident_info{job=%q,kind=%q,scope=%q,name=%q})"
              $labels.job $labels.kind $labels.scope $labels.name | query }}{{ .Labels.summary }}{{ end }}
            page_url: &page >-
              {{ or $externalLabels.ads_page_url "http://127.0.0.1:8000" }}/
              {{- if ne $labels.scope "store" }}#{{ $labels.scope }}={{ urlquery $labels.name }}{{ end }}
            runbook_url: docs/runbook.md#betastreamctrdrop

        - alert: BetastreamCtrSpike
          expr: max by (job, kind, scope, name, campaign, severity) (betastream_incident_info{kind="ctr_spike"})
          for: 1m
          keep_firing_for: 3m
          annotations:
            summary: A CTR has spiked.
            description: *line
            page_url: *page
            runbook_url: docs/runbook.md#betastreamctrspike

        - alert: BetastreamDeliveryDrop
          expr: max by (job, kind, scope, name, campaign, severity) (betastream_incident_info{kind="delivery_drop"})
          for: 1m
          keep_firing_for: 3m
          annotations:
            summary: Impressions have dropped.
            description: *line
            page_url: *page
            runbook_url: docs/runbook.md#betastreamdeliverydrop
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
