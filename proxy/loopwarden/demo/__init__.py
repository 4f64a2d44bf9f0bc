"""A scripted model and a real agent, to show the proxy at work with no key and no network."""
