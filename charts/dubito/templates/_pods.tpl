{{/* A native sidecar, for a pod's initContainers. It takes this chart's scope: .Subcharts.dubito */}}
{{- define "dubito.sidecar" -}}
- {{ include "dubito.proxy" (list . .Values.sidecar) | indent 2 | trim }}
  restartPolicy: Always
{{- end }}

{{/* What the proxy's container mounts, for a pod's volumes. */}}
{{- define "dubito.sidecarVolumes" -}}
- name: dubito-config
  configMap: {name: {{ include "dubito.name" . }}}
- name: dubito-data
  emptyDir: {}
{{- with .Values.existingSecrets }}
- name: dubito-secrets
  projected:
    sources:
      {{- range . }}
      - secret: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}

{{/* It takes (list $ {host, port, probePort}). */}}
{{- define "dubito.proxy" -}}
{{- $ := first . }}{{ $at := last . -}}
name: dubito
image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
imagePullPolicy: {{ $.Values.image.pullPolicy }}
args: [serve, --config, /etc/dubito/dubito.yaml, --host, {{ quote $at.host }}, --port, {{ quote $at.port }}]
env:
  - {name: DUBITO_PROBE_HOST, value: 0.0.0.0}
  - {name: DUBITO_PROBE_PORT, value: {{ quote $at.probePort }}}
  - {name: DUBITO_LOG_FORMAT, value: json}
  - {name: DUBITO_SHUTDOWN_SECONDS, value: {{ quote $.Values.shutdownSeconds }}}
  {{- if $.Values.judge.enabled }}
  - {name: DUBITO_JUDGE, value: "http://{{ include "dubito.name" $ }}-judge:8090"}
  - {name: DUBITO_JUDGE_MODEL, value: {{ quote $.Values.judge.model }}}
  {{- end }}
  {{- with $.Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
{{- include "dubito.secretsAsVariables" $ }}
ports:
  - {name: dubito, containerPort: {{ $at.port }}}
  - {name: dubito-probes, containerPort: {{ $at.probePort }}}
{{ include "dubito.probes" $at.probePort }}
resources: {{ toJson $.Values.resources }}
{{ include "dubito.restricted" $ }}
volumeMounts:
  - {name: dubito-config, mountPath: /etc/dubito, readOnly: true}
  - {name: dubito-data, mountPath: /data}
  {{- if $.Values.existingSecrets }}
  - {name: dubito-secrets, mountPath: /secrets, readOnly: true}
  {{- end }}
{{- end }}

{{- define "dubito.secretsAsVariables" -}}
{{- with .Values.existingSecrets }}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* Ten minutes to start, as a model may have to be downloaded. */}}
{{- define "dubito.probes" -}}
startupProbe: {httpGet: {path: /readyz, port: {{ . }}}, periodSeconds: 1, failureThreshold: 600}
readinessProbe: {httpGet: {path: /readyz, port: {{ . }}}, periodSeconds: 5, timeoutSeconds: 5}
livenessProbe: {httpGet: {path: /healthz, port: {{ . }}}, timeoutSeconds: 5, failureThreshold: 6}
{{- end }}

{{- define "dubito.restricted" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* It takes (list $ VALUES_OF_THE_COMPONENT). */}}
{{- define "dubito.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
