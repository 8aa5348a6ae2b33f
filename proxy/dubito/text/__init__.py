"""Pure functions over text: sentences, claims, terms, labels, and tokens tied to offsets."""
