"""Look a claim up in a text. Samples and the context are searched and compared in the same way."""
