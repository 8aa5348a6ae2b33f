"""From an answer to its report: plan, gather evidence under a deadline, score."""
