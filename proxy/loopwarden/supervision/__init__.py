"""From a run's entries, its records and its policy to a verdict. No I/O."""
