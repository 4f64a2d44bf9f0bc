"""Judges recorded runs with the code that `serve` uses."""
