"""What can be done with a request, one action a file."""
