apiVersion: 1
providers:
  - { name: Forkpoint, type: file, options: { path: /dashboards } }
