"""The JSON API. Each subject has a module of routes; `views` and `timeline` shape what they say."""
