apiVersion: v2
name: dubito
description: An OpenAI-compatible proxy that says how likely each LLM answer is to be wrong.
version: 0.1.0
appVersion: 0.1.0
# For native sidecars and the preStop sleep.
kubeVersion: ">=1.30.0-0"
