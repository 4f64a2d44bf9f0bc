"""The store that replicas share: Redis or Valkey."""
