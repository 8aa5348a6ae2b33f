{{- if .Values.judge.enabled }}
{{- $it := list . "judge" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "dubito.name" . }}-judge
  labels: {{- include "dubito.labels" $it | nindent 4 }}
spec:
  replicas: {{ .Values.judge.replicas }}
  # With one GPU, a new pod could not start beside the old one. The lexical judge stands in meanwhile.
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {{- include "dubito.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dubito.labels" $it | nindent 8 }}
    spec:
      {{- include "dubito.pod" (list . .Values.judge) | nindent 6 }}
      containers:
        - name: judge
          image: "{{ .Values.judge.image.repository }}:{{ .Values.judge.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [judge, --host, 0.0.0.0, --port, "8090"{{ with .Values.judge.model }}, --model, {{ quote . }}{{ end }}]
          env:
            - {name: DUBITO_LOG_FORMAT, value: json}
            {{- with first .Values.existingSecrets }}
            - name: DUBITO_JUDGE_KEY
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: DUBITO_JUDGE_KEY, optional: true}}
            {{- end }}
            {{- with .Values.judge.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8090}
          {{- include "dubito.probes" 8090 | nindent 10 }}
          resources: {{ toJson .Values.judge.resources }}
          {{- include "dubito.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dubito.name" . }}-judge
  labels: {{- include "dubito.labels" $it | nindent 4 }}
spec:
  selector: {{- include "dubito.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: 8090, targetPort: http}
{{- end }}
