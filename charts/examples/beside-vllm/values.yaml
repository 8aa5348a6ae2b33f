image: vllm/vllm-openai:latest
model: HuggingFaceTB/SmolLM2-1.7B-Instruct

dubito:
  gateway: {enabled: false}
  # Here the clients are outside the pod, and it is vLLM that listens on loopback only.
  sidecar: {host: 0.0.0.0}
  config: |
    upstream: http://127.0.0.1:8000/v1
