"""Judges recorded runs with the code that `serve` uses.

`files` yields a file's JSON records, and one of the `formats` makes conversations of them, or
requests that `joining` joins into conversations. `recordings` digests a conversation, and `stored`
reads the same from a ledger. `judging` finds what a policy would have done to it.
"""
