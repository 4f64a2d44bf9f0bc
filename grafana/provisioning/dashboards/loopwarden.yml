apiVersion: 1

providers:
  - name: Loopwarden
    folder: Loopwarden
    type: file
    options:
      path: /var/lib/grafana/dashboards
