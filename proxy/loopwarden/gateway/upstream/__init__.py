"""The connection to a model provider."""
