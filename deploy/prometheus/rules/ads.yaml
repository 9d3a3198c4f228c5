# One alert for each campaign, from gauges that count every ad. Replicas export the same figures, hence max.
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
