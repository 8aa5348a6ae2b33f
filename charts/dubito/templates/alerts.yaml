{{- if .Values.prometheusRule.enabled }}
{{- $here := printf "namespace=%q" .Release.Namespace }}
{{- $answers := printf "sum by (policy) (increase(dubito_answers_total{%s}[15m]))" $here }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "dubito.name" . }}
  labels:
    {{- include "dubito.labels" (list . "metrics") | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: dubito
      rules:
        # A share of fewer than 20 answers is noise. A greeting or a refusal needs no score.
        - alert: DubitoUnscored
          expr: >-
            sum by (policy) (increase(dubito_unscored_total{ {{- $here }},reason!="asserts_nothing"}[15m]))
            / ({{ $answers }} >= 20) > {{ .Values.prometheusRule.unscoredShare }}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: {{ "{{ $value | humanizePercentage }} of the answers under {{ $labels.policy }} have no score." | quote }}
            description: The label reason of dubito_unscored_total says why.
        - alert: DubitoFlagging
          expr: >-
            sum by (policy) (increase(dubito_answers_total{ {{- $here }},verdict=~"flag|block"}[15m]))
            / ({{ $answers }} >= 20) > {{ .Values.prometheusRule.flagShare }}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: {{ "{{ $value | humanizePercentage }} of the answers under {{ $labels.policy }} are flagged or withheld." | quote }}
            description: The overview at /ui has the commonest reasons.
        # The distance that chance seldom gives, if the calibration rests on 250 answers.
        - alert: DubitoDrift
          expr: >-
            dubito_calibration_drift{ {{- $here }}}
            > 1.63 * sqrt(1 / (dubito_calibration_drift_scores{ {{- $here }}} >= 200) + 1 / 250)
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: {{ "The scores of {{ $labels.model }} under {{ $labels.policy }} are unlike its calibration's." | quote }}
            description: Its guarantee may no longer hold. Label and calibrate again.
        - alert: DubitoShedding
          expr: >-
            sum(rate(dubito_shortfalls_total{ {{- $here }},reason="overloaded"}[5m])) > 0
            or sum(rate(dubito_unscored_total{ {{- $here }},reason="overloaded"}[5m])) > 0
            or sum(rate(dubito_errors_total{ {{- $here }},code="overloaded"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Dubito is shedding evidence, scores or requests.
            description: Add replicas or workers.
        - alert: DubitoConfigRefused
          expr: min(dubito_config_current{ {{- $here }}}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Dubito refused its new settings, and serves the old ones.
            description: Its log says why. A pod that restarts will read the new ones.
        - alert: DubitoStoreDown
          expr: min(dubito_store_up{ {{- $here }}}) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Dubito cannot use its store.
            description: Answers still flow, but labels are refused, and each replica counts limits alone.
{{- end }}
