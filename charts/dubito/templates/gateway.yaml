{{- if .Values.gateway.enabled }}
{{- $it := list . "gateway" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "dubito.name" . }}
  labels: {{- include "dubito.labels" $it | nindent 4 }}
spec:
  {{- if not .Values.gateway.autoscaling.enabled }}
  replicas: {{ .Values.gateway.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "dubito.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dubito.labels" $it | nindent 8 }}
      annotations: {{ toJson .Values.gateway.podAnnotations }}
    spec:
      {{- include "dubito.pod" (list . .Values.gateway) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownSeconds 15 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "dubito.selector" $it | nindent 14 }}
      containers:
        - {{ include "dubito.proxy" (list . (dict "host" "0.0.0.0" "port" 8080 "probePort" 8081)) | indent 10 | trim }}
          # Requests still come until every node has heard that this pod is leaving.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
      volumes: {{- include "dubito.sidecarVolumes" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dubito.name" . }}
  labels: {{- include "dubito.labels" $it | nindent 4 }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "dubito.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: dubito}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "dubito.name" . }}
  labels: {{- include "dubito.labels" $it | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.gateway.maxUnavailable }}
  selector:
    matchLabels: {{- include "dubito.selector" $it | nindent 6 }}
{{- if .Values.gateway.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "dubito.name" . }}
  labels: {{- include "dubito.labels" $it | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "dubito.name" . }}}
  {{- with .Values.gateway.autoscaling }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}}
  {{- end }}
{{- end }}
{{- end }}
