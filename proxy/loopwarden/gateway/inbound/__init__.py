"""What comes in: whose key it is, and its body."""
