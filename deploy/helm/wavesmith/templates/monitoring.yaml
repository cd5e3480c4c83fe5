{{- if .Values.monitoring.enabled }}
{{- range $part, $job := dict "node" "wavesmith" "proxy" "wavesmith-proxy" }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "wavesmith.name" (list $ $part) }}
  labels: {{ toJson $.Values.monitoring.labels }}
spec:
  selector:
    matchLabels: {{- include "wavesmith.selector" (list $ $part) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      relabelings: [{ targetLabel: job, replacement: {{ $job }} }]
---
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "wavesmith.name" (list . "alerts") }}
  labels: {{ toJson .Values.monitoring.labels }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "wavesmith.name" (list . "dashboard") }}
  labels: { grafana_dashboard: "1" }
data:
  wavesmith.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
