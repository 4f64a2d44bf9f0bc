"""Watchers read a turn's steps, one at a time, and may return evidence of a stall. No I/O."""
