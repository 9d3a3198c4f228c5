# Whether events count. Clicks are about 1% of all events, so each share is taken of the events of its own kind.
groups:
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
