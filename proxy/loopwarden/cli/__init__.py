"""The `loopwarden` command. A command imports the heavy parts that it needs when it runs."""
