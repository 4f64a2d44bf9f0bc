"""The Grafana dashboards, described in Python. `make dashboards` writes their JSON."""
