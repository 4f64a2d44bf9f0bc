"""Tells people of holds, halts and notifications, by posting to the URLs that they list."""
