{{/* Each takes a list of the chart's context and a part: "node" or "proxy". */}}

{{- define "wavesmith.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "wavesmith.selector" -}}
app.kubernetes.io/name: wavesmith
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "wavesmith.metadata" -}}
name: {{ include "wavesmith.name" . }}
labels:
  {{- include "wavesmith.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "wavesmith.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 90
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "wavesmith.selector" . | nindent 8 }}
{{- end }}

{{- define "wavesmith.container" -}}
{{- $part := index (first .).Values (last .) -}}
name: {{ last . }}
image: {{ $part.image | quote }}
workingDir: /etc/wavesmith
resources: {{ toJson $part.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
readinessProbe: { httpGet: { path: /ready, port: metrics }, periodSeconds: 2 }
livenessProbe: { httpGet: { path: /live, port: metrics }, timeoutSeconds: 5 }
{{- end }}

{{/* The working folder: the part's configuration, and its secrets under secrets/. */}}
{{- define "wavesmith.volumes" -}}
- name: config
  configMap: { name: {{ include "wavesmith.name" . }} }
- name: secrets
  secret: { secretName: {{ (index (first .).Values (last .)).secret | quote }}, defaultMode: 0440 }
{{- end }}
