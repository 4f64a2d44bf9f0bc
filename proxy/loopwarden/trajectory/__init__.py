"""What an agent did, rebuilt from its messages. No I/O.

A dialect turns a provider's JSON into *messages*. A `History` digests them into *entries*: small
records of fingerprints, one for each reply and each prompt. A `Turn` makes *steps* of the entries,
and says of each whether it brought anything new. Watchers see steps and nothing else.
"""
