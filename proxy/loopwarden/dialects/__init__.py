"""The providers' JSON: reading, editing and writing it. No I/O; no other package knows it."""
