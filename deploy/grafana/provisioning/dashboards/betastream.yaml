apiVersion: 1
providers:
  - {name: betastream, type: file, options: {path: /etc/betastream/dashboards}}
