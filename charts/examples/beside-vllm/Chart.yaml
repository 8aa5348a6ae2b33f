apiVersion: v2
name: beside-vllm
description: A vLLM server whose answers are scored by a Dubito in its own pod.
version: 0.1.0
dependencies:
  - {name: dubito, version: "*", repository: "file://../../dubito"}
