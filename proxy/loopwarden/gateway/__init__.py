"""The agents' port. `server.py` admits a request, and `pipeline.py` takes it through the stages."""
