"""The port that agents use.

request → identify key → read dialect → watch → forward, with nudges, or halt
"""
