{{/* Short enough for the suffix -judge. */}}
{{- define "dubito.name" -}}
{{- ternary .Release.Name (printf "%s-dubito" .Release.Name) (contains "dubito" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "dubito.selector" -}}
app.kubernetes.io/name: dubito
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "dubito.labels" -}}
{{ include "dubito.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
