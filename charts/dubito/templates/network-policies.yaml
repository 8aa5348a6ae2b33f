{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "gateway" "judge" }}
{{- if (get $.Values $component).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "dubito.name" $ }}-{{ $component }}
  labels: {{- include "dubito.labels" (list $ $component) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "dubito.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq $component "gateway" }}
    - {ports: [{port: 8080}], from: {{ toJson $.Values.networkPolicy.clients }}}
    - {ports: [{port: 8081}], from: {{ toJson $.Values.networkPolicy.scrapers }}}
    {{- else }}
    - {ports: [{port: 8090}], from: {{ toJson $.Values.networkPolicy.clients }}}
    - ports: [{port: 8090}]
      from:
        - podSelector:
            matchLabels: {{- include "dubito.selector" (list $ "gateway") | nindent 14 }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
