"""Loopwarden: a reverse proxy that supervises agents' tool loops.

The command line, the settings, the routes, the headers and the metrics are the public interface.
The modules of this package are not.
"""
