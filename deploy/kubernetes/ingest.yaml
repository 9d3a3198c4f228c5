apiVersion: apps/v1
kind: Deployment
metadata: {name: betastream-ingest}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/component: ingest}
    spec:
      containers:
        - name: betastream
          image: betastream
          args: [ingest, --port, "8000"]
          resources:
            requests: {cpu: 500m, memory: 400Mi}
            limits: {memory: 768Mi}
