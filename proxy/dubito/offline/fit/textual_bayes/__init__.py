"""What `dubito fit textual-bayes` runs. `prompts` is the way in, and `chain` is the sampler."""
