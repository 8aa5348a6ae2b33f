"""From an answer to its report. `pipeline.Scoring` is the way in."""
