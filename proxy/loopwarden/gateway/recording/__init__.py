"""What is written down about a request: in the ledger, the metrics and the log."""
