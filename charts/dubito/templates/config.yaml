apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dubito.name" . }}
  labels: {{- include "dubito.labels" (list . "config") | nindent 4 }}
data: {{- merge (dict "dubito.yaml" .Values.config) .Values.files | toYaml | nindent 2 }}
