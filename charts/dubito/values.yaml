image:
  # Build the Dockerfile's `slim` target, and push it to a registry of yours.
  repository: dubito
  tag: ""  # The chart's appVersion unless set.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Dubito's settings. They are text, since Helm would sort a map, and the order of upstreams matters.
# Running pods reload them. The chart itself sets the addresses, the log format and shutdown_seconds.
config: |
  upstream: https://api.openai.com/v1

# Files beside the settings, by name, such as: --set-file 'files.calibration\.json=calibration.json'
files: {}

# Secrets that exist already. Each of their keys is a variable, ${NAME}, and a file, ${file:/secrets/NAME}.
# A file is read again when its Secret changes.
existingSecrets: []

env: []
# The proxy with the verifier, which loads when a context is first checked. Without one, 192Mi is enough.
resources:
  requests: {cpu: 250m, memory: 384Mi}
  limits: {memory: 1Gi}
shutdownSeconds: 300

gateway:
  enabled: true
  # More than one needs a Redis `store` in the settings.
  replicas: 1
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}
  maxUnavailable: 1
  service: {type: ClusterIP, port: 8080}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

# For the named templates dubito.sidecar and dubito.sidecarVolumes.
sidecar:
  host: 127.0.0.1
  port: 8080
  probePort: 8081

# The NLI model as a service, which the gateway and sidecars then use.
judge:
  enabled: false
  image:
    # The Dockerfile's `full` target.
    repository: dubito-full
    tag: ""
  # The NLI model. With "" the judge serves the verifier alone, and the slim image and 384Mi are enough.
  model: cross-encoder/nli-deberta-v3-small
  replicas: 1
  env: []
  resources:
    requests: {cpu: "2", memory: 1792Mi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may call the gateway and the judge, and those that may read metrics.
  clients: [{podSelector: {}}]
  scrapers: [{namespaceSelector: {}}]

serviceMonitor:
  enabled: false
  labels: {}

# Alerts for the Prometheus Operator. The first two are shares of a policy's answers over 15 minutes.
prometheusRule:
  enabled: false
  labels: {}
  unscoredShare: 0.1
  flagShare: 0.3

# A ConfigMap that Grafana's dashboard sidecar picks up.
dashboard:
  enabled: false
