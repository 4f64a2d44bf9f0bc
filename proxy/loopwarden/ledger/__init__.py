"""The stored record of runs, findings and decisions.

A `Store` is the storage alone. The `Ledger` in front of it caches runs, writes behind, and carries
on when the store is down.
"""
