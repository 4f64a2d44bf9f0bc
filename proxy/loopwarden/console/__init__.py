"""The port that operators use."""
