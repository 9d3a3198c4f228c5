# Needs a Secret called betastream with the keys `token` and `redis` (its URL); see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [ingest.yaml, serve.yaml]
# Without the Prometheus Operator, remove this.
components: [scraping]
labels:
  - pairs: {app.kubernetes.io/name: betastream}
    includeSelectors: true
images:
  - {name: betastream, newTag: 0.2.0.dev0} # Build the Dockerfile, push it, and set newName.
configMapGenerator:
  - name: betastream
    files: [betastream.yaml]
    # Under a fixed name, an edit reaches the running pods.
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: Deployment}
    path: pod.yaml
