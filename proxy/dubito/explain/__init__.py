"""Why the model is unsure. `explainer.explained` is the way in."""
