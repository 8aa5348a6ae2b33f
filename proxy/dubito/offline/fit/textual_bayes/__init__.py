"""What `dubito fit textual-bayes` runs. `pipeline` is the way in, and `chain` is the sampler."""
