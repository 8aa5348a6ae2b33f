image: my-app:1.0

dubito:
  gateway: {enabled: false}
  # It holds OPENAI_API_KEY, which the app then never sees.
  existingSecrets: [openai]
  config: |
    upstream: https://api.openai.com/v1
    upstream_api_key: ${OPENAI_API_KEY}
