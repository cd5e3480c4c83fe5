{{- $node := list . "node" }}
{{- $config := .Values.node.config | default (.Files.Get "files/node.toml") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "wavesmith.metadata" $node | nindent 2 }}
data:
  node.toml: {{ toJson $config }}
---
# Headless: the proxy finds each node by DNS, and chooses among them itself.
apiVersion: v1
kind: Service
metadata: {{- include "wavesmith.metadata" $node | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "wavesmith.selector" $node | nindent 4 }}
  ports: [{ name: grpc, port: 7878 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "wavesmith.metadata" $node | nindent 2 }}
spec:
  {{- if not .Values.node.autoscaling.enabled }}
  replicas: {{ .Values.node.replicas }}
  {{- end }}
  # Time for every proxy to learn of a new node before an old one goes.
  minReadySeconds: 15
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  selector:
    matchLabels: {{- include "wavesmith.selector" $node | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wavesmith.selector" $node | nindent 8 }}
      annotations: { checksum/config: {{ sha256sum $config | quote }} }
    spec:
      {{- include "wavesmith.pod" $node | nindent 6 }}
      serviceAccountName: {{ .Values.node.serviceAccountName | quote }}
      containers:
        - {{- include "wavesmith.container" $node | nindent 10 }}
          args: [serve, --config, node.toml, --workers, {{ .Values.node.workers | quote }}]
          ports: [{ name: grpc, containerPort: 7878 }, { name: metrics, containerPort: 9464 }]
          {{- with .Values.store.secret }}
          envFrom: [{ secretRef: { name: {{ quote . }} } }]
          {{- end }}
          env:
            - { name: AWS_REGION, value: {{ quote .Values.store.region }} }
            {{- with .Values.store.endpoint }}
            - { name: AWS_ENDPOINT, value: {{ quote . }} }
            {{- end }}
            {{- range $name, $value := .Values.node.env }}
            - { name: {{ quote $name }}, value: {{ quote $value }} }
            {{- end }}
          volumeMounts:
            - { name: config, mountPath: /etc/wavesmith/node.toml, subPath: node.toml }
            - { name: secrets, mountPath: /etc/wavesmith/secrets }
            - { name: cache, mountPath: /var/cache/wavesmith }
            - { name: tmp, mountPath: /tmp }
      volumes:
        {{- include "wavesmith.volumes" $node | nindent 8 }}
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
{{- if .Values.node.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "wavesmith.metadata" $node | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "wavesmith.name" $node }} }
  minReplicas: {{ .Values.node.replicas }}
  maxReplicas: {{ .Values.node.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .Values.node.autoscaling.cpuPercent }} }
  # A node that goes takes its warm cache with it.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{ type: Pods, value: 1, periodSeconds: 120 }]
{{- end }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "wavesmith.metadata" $node | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "wavesmith.selector" $node | nindent 6 }}
  ingress:
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels: {{- include "wavesmith.selector" (list . "proxy") | nindent 14 }}
    - ports: [{ port: metrics }]
{{- end }}
