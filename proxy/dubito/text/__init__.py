"""Pure functions over text: sentences, terms, and tokens tied to offsets."""
