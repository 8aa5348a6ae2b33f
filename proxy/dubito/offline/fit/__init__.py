"""What `dubito fit` runs: methods that learn from labelled examples before they can serve."""
