"""The JSON API: a module of routes per subject, its types in `schema`, built by `views`."""
