apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      # A Service named vllm would set VLLM_PORT, which vLLM reads.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      initContainers: {{- include "dubito.sidecar" .Subcharts.dubito | nindent 8 }}
      containers:
        - name: vllm
          image: {{ .Values.image }}
          args: [{{ quote .Values.model }}, --host, 127.0.0.1, --port, "8000"]
          resources:
            limits: {nvidia.com/gpu: 1}
          # The kubelet cannot reach loopback, and Dubito's readiness does not depend on its upstream.
          readinessProbe:
            exec:
              command: [python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
            timeoutSeconds: 5
          # vLLM is stopped before the sidecar, so running answers get their time here.
          lifecycle: {preStop: {sleep: {seconds: 60}}}
      volumes: {{- include "dubito.sidecarVolumes" .Subcharts.dubito | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - {name: http, port: 8080, targetPort: 8080}
