{{- $proxy := list . "proxy" }}
{{- $config := .Files.Get "files/haproxy.cfg" }}
{{- $most := max .Values.node.replicas .Values.node.autoscaling.maxReplicas }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "wavesmith.metadata" $proxy | nindent 2 }}
data:
  haproxy.cfg: {{ toJson $config }}
  nodes.cfg: |
    resolvers cluster
        parse-resolv-conf
        accepted_payload_size 8192

    backend nodes from node
    .if version_atleast(3.0)
        # Proxies learn of nodes in any order, and must still agree on which gets a shader.
        default-server hash-key addr
    .endif
        server-template node {{ mul $most 2 }} {{ include "wavesmith.name" (list . "node") }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}:7878 port 9464 resolvers cluster init-addr none
---
apiVersion: v1
kind: Service
metadata:
  {{- include "wavesmith.metadata" $proxy | nindent 2 }}
  annotations: {{ toJson .Values.proxy.service.annotations }}
spec:
  type: {{ .Values.proxy.service.type }}
  selector: {{- include "wavesmith.selector" $proxy | nindent 4 }}
  ports: [{ name: grpc, port: {{ .Values.proxy.service.port }}, targetPort: grpc }]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "wavesmith.metadata" $proxy | nindent 2 }}
spec:
  replicas: {{ .Values.proxy.replicas }}
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  selector:
    matchLabels: {{- include "wavesmith.selector" $proxy | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wavesmith.selector" $proxy | nindent 8 }}
      annotations: { checksum/config: {{ print $config $most | sha256sum | quote }} }
    spec:
      {{- include "wavesmith.pod" $proxy | nindent 6 }}
      containers:
        - {{- include "wavesmith.container" $proxy | nindent 10 }}
          # Unbounded, HAProxy sizes its tables by a descriptor limit that may be a billion.
          args: [haproxy, -n, "30000", -f, haproxy.cfg, -f, nodes.cfg]
          ports: [{ name: grpc, containerPort: 7878 }, { name: metrics, containerPort: 8404 }]
          # New connections still arrive until the Service has forgotten this pod.
          lifecycle: { preStop: { exec: { command: [sleep, "5"] } } }
          volumeMounts:
            - { name: config, mountPath: /etc/wavesmith/haproxy.cfg, subPath: haproxy.cfg }
            - { name: config, mountPath: /etc/wavesmith/nodes.cfg, subPath: nodes.cfg }
            - { name: secrets, mountPath: /etc/wavesmith/secrets }
      volumes: {{- include "wavesmith.volumes" $proxy | nindent 8 }}
