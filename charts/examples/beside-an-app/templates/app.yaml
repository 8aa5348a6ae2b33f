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
      # The sidecar is ready before the app starts, and stops after it.
      initContainers: {{- include "dubito.sidecar" .Subcharts.dubito | nindent 8 }}
      containers:
        - name: app
          image: {{ .Values.image }}
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8080/v1"}
            - {name: OPENAI_API_KEY, value: unused}
      volumes: {{- include "dubito.sidecarVolumes" .Subcharts.dubito | nindent 8 }}
