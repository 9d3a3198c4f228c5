apiVersion: apps/v1
kind: Deployment
metadata: {name: betastream-serve}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
  template:
    metadata:
      labels: {app.kubernetes.io/component: serve}
    spec:
      containers:
        - name: betastream
          image: betastream
          args: [serve]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 3Gi} # for the default limit of 2 million ads
---
apiVersion: v1
kind: Service
metadata: {name: betastream}
spec:
  selector: {app.kubernetes.io/component: serve}
  ports: [{name: http, port: 8000, targetPort: http}]
