{{- if and .Values.serviceMonitor.enabled .Values.gateway.enabled }}
---
# A Service of its own, so that a load balancer for the gateway does not publish the metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dubito.name" . }}-metrics
  labels: {{- include "dubito.labels" (list . "metrics") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "dubito.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: metrics, port: 8081, targetPort: dubito-probes}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dubito.name" . }}
  labels:
    {{- include "dubito.labels" (list . "metrics") | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "dubito.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dubito.name" . }}-dashboard
  labels:
    {{- include "dubito.labels" (list . "dashboard") | nindent 4 }}
    grafana_dashboard: "1"
data: {{- (.Files.Glob "dashboard.json").AsConfig | nindent 2 }}
{{- end }}
