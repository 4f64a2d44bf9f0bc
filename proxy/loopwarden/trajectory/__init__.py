"""What an agent did, rebuilt from its messages. No I/O.

There are three layers.

1. A dialect turns a provider's JSON into *messages*.
2. A `History` digests them into *entries*: small records of fingerprints, one for each reply and
   each prompt. A call and its result are read by themselves, with lists of words as hints.
3. Entries are folded in order. `Conventions` learns from what recurs in the run which parts of a
   call or a result say nothing. A `Turn` then says of each *step* whether it brought anything new.

Watchers see steps and nothing else.
"""
