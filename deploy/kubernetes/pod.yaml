# What both deployments share.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set BETASTREAM_PORT and the like, which are settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: betastream
          env: [{name: BETASTREAM_CONFIG, value: /etc/betastream/betastream.yaml}]
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 30}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/betastream, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/betastream, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: betastream}}
        - {name: secrets, secret: {secretName: betastream}}
        - {name: scratch, emptyDir: {}}
