# One alert for each incident, labelled by its cause, so that a new cause always notifies.
# The severity comes with the series: it is critical from flags.paging_share of the store's clicks.
# An alert outlasts a few missed scrapes, and its own rise to critical. That needs Prometheus 2.42 or later.
# Set the external label ads_page_url to the address at which people reach the web page.
groups:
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
