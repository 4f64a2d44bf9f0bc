"""OpenTelemetry spans. Only `switch.py` is imported unless tracing is on."""
