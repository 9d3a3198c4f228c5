apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [monitor.yaml, rules.yaml]
patches:
  - target: {group: monitoring.coreos.com}
    # kube-prometheus-stack takes only what has the name of its Helm release in this label.
    patch: |
      - {op: add, path: /metadata/labels, value: {release: kube-prometheus-stack}}
