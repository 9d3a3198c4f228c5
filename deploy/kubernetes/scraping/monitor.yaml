# Pods are scraped even while not ready, which is when betastream_redis_up matters.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: betastream}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: betastream, app.kubernetes.io/component: serve}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: betastream, key: token}
