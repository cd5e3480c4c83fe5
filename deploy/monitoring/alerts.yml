# docs/operations.md says what each alert means, and alerts.test.yml makes each one fire.
groups:
  - name: wavesmith
    rules:
      - alert: WavesmithNodeDown
        expr: up{job="wavesmith"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Prometheus cannot reach node {{ $labels.instance }}
      - alert: WavesmithProxyDown
        expr: up{job="wavesmith-proxy"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot reach proxy {{ $labels.instance }}
      - alert: WavesmithNoNodes
        expr: haproxy_backend_active_servers{job="wavesmith-proxy", proxy="nodes"} == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: Proxy {{ $labels.instance }} has no ready node
      - alert: WavesmithShedding
        expr: sum(rate(wavesmith_errors_total{cause="unavailable"}[5m])) / sum(rate(wavesmith_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 5% of shaders are turned away
      - alert: WavesmithInternalErrors
        expr: sum(rate(wavesmith_errors_total{cause="internal"}[5m])) / sum(rate(wavesmith_requests_total[5m])) > 0.001
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 0.1% of shaders meet a fault in the service
      - alert: WavesmithSlowHits
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(wavesmith_request_seconds_bucket{cache=~"memory|disk"}[5m]))) > 0.025
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Local hits on {{ $labels.instance }} take over 25 ms at p99
      - alert: WavesmithPlayersWaiting
        expr: histogram_quantile(0.9, sum by (le) (rate(wavesmith_queue_wait_seconds_bucket{priority="interactive"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A tenth of interactive compiles wait over a second for a worker
      - alert: WavesmithStoreFailing
        expr: sum by (instance) (rate(wavesmith_cache_faults_total{tier="shared", kind!="damaged"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.instance }} is serving without the shared store
      - alert: WavesmithDiskFailing
        expr: sum by (instance) (rate(wavesmith_cache_faults_total{tier="disk", kind!="damaged"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.instance }} cannot use its disk cache
      - alert: WavesmithDamagedEntries
        expr: sum by (tier) (increase(wavesmith_cache_faults_total{kind="damaged"}[1h])) > 10
        labels: { severity: warning }
        annotations:
          summary: Entries in the {{ $labels.tier }} tier are failing their checksums
      - alert: WavesmithAuditMismatch
        expr: sum(increase(wavesmith_audits_total{result="different"}[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: A cached entry differed from a fresh compile
      - alert: WavesmithWorkersDying
        expr: sum by (instance) (increase(wavesmith_worker_restarts_total{reason!="retired"}[15m])) > 20
        labels: { severity: warning }
        annotations:
          summary: Workers on {{ $labels.instance }} keep dying
      - alert: WavesmithConnectionLimit
        expr: sum by (instance) (rate(wavesmith_refusals_total{reason="connections"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.instance }} is at its limit of connections
      - alert: WavesmithMixedBuilds
        expr: count by (backend) (count by (backend, build) (wavesmith_build_info{backend!="driver"})) > 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Nodes run different builds of the {{ $labels.backend }} back end
