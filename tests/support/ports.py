"""Ports for servers that start later, or that start again."""

from ephemeral_port_reserve import reserve


def free_port():
    """A port that the system gives to nobody else for a minute, even while nothing listens."""
    return reserve("127.0.0.1")
