{{- range list "node" "proxy" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "wavesmith.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "wavesmith.selector" (list $ .) | nindent 6 }}
{{- end }}
