"""A transformers model behind OpenAI's protocol, so that Dubito runs with no key and no server."""
