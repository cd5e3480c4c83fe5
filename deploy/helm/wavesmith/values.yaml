node:
  # Build it from deploy/Dockerfile, and push it to a registry of yours.
  image: wavesmith:0.1.0
  # Replaces deploy/config/node.toml: --set-file node.config=my-node.toml
  config: ""
  # Holds the files of make-secrets' `node` folder.
  secret: wavesmith-node
  workers: 4
  resources:
    requests: { cpu: 4, memory: 3Gi, ephemeral-storage: 22Gi }
    # The memory cache, the queues, and room for a worker that grows to its limit of 2 GiB.
    # There is no limit on CPU: throttling would stall hits along with the compiles.
    limits: { memory: 6Gi, ephemeral-storage: 24Gi }
  # The number of nodes, or with autoscaling the least.
  replicas: 3
  autoscaling: { enabled: true, maxReplicas: 12, cpuPercent: 70 }
  # More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
  env: {}
  serviceAccountName: default

store:
  # Empty for Amazon S3.
  endpoint: ""
  region: us-east-1
  # Holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Empty with `platform_credentials = true`.
  secret: wavesmith-store

proxy:
  image: haproxy:3.2
  # Holds the files of make-secrets' `proxy` folder.
  secret: wavesmith-proxy
  replicas: 2
  resources:
    requests: { cpu: 1, memory: 512Mi }
    limits: { memory: 2Gi }
  service: { type: ClusterIP, port: 7878, annotations: {} }

clusterDomain: cluster.local
imagePullSecrets: []

# Lets only the proxy call the nodes.
networkPolicy: true

# A PodMonitor and the alerts for the Prometheus operator, and the dashboard for Grafana's sidecar.
monitoring:
  enabled: false
  labels: {}
