"""The configuration file: its settings, reading it, changing its keys and following its changes."""
