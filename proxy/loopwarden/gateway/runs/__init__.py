"""Which run a request belongs to."""
