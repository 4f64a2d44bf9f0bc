# Every replica takes an edit within a second. See docs/configuration.md.
policies:
  default: {mode: shadow}
