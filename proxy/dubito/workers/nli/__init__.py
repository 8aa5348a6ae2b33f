"""The process that runs the NLI model, for the `nli` judge and for `dubito judge`."""
