"""The shapes of OpenAI's protocols, read and written without any I/O."""
