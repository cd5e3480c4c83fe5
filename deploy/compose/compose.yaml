# A farm on one machine: proxy, two nodes, store, Prometheus and Grafana.
#
#   deploy/make-secrets deploy/secrets farm.example.org
#   docker compose -f deploy/compose/compose.yaml up
name: wavesmith

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *confined
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  env_file: ${SECRETS:-../secrets}/node/store.env
  environment:
    AWS_ENDPOINT: https://store:9000
    SSL_CERT_FILE: secrets/farm-ca.crt
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  networks: [farm]
  depends_on: [store]
  stop_grace_period: 90s

x-node-config: &node-config ../config/node.toml:/etc/wavesmith/node.toml:ro
x-node-secrets: &node-secrets ${SECRETS:-../secrets}/node:/etc/wavesmith/secrets:ro

services:
  proxy:
    <<: *confined
    image: haproxy:3.2
    working_dir: /etc/wavesmith
    command: [haproxy, -f, haproxy.cfg, -f, nodes.cfg]
    ports: ["${LISTEN:-127.0.0.1:7878}:7878"]
    networks: [farm]
    ulimits: { nofile: 65536 }
    volumes:
      - ../config/haproxy.cfg:/etc/wavesmith/haproxy.cfg:ro
      - ./nodes.cfg:/etc/wavesmith/nodes.cfg:ro
      - ${SECRETS:-../secrets}/proxy:/etc/wavesmith/secrets:ro

  node1:
    <<: *node
    volumes: [*node-config, *node-secrets, "node1:/var/cache/wavesmith"]

  node2:
    <<: *node
    volumes: [*node-config, *node-secrets, "node2:/var/cache/wavesmith"]

  store:
    <<: *confined
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder at the top of the drive is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/wavesmith && exec minio server /data --certs-dir /certs"]
    env_file: ${SECRETS:-../secrets}/store/store.env
    environment: { HOME: /tmp, MINIO_UPDATE: "off", MINIO_BROWSER: "off" }
    networks: [farm]
    volumes: ["store:/data", "${SECRETS:-../secrets}/store:/certs:ro"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    networks: [farm, monitoring]
    volumes:
      - ../monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./targets.yml:/etc/prometheus/targets.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    env_file: ${SECRETS:-../secrets}/grafana.env
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    networks: [monitoring]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/wavesmith.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/wavesmith.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/wavesmith.json:ro
      - grafana:/var/lib/grafana

networks: { farm: {}, monitoring: {} }
volumes: { node1: {}, node2: {}, store: {}, prometheus: {}, grafana: {} }
