# An edit rolls the pods when it is applied. See docs/configuration.md.
policies:
  default: {mode: shadow}
