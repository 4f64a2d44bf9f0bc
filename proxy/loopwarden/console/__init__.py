"""The port that operators use: probes, the JSON API, and the pages that are built on it."""
