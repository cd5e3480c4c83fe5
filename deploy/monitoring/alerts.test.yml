# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy farm raises no alert
    interval: 1m
    input_series:
      - { series: 'up{job="wavesmith", instance="a"}', values: 1x70 }
      - { series: 'up{job="wavesmith-proxy", instance="p"}', values: 1x70 }
      - { series: 'haproxy_backend_active_servers{job="wavesmith-proxy", proxy="nodes"}', values: 3x70 }
      - { series: 'wavesmith_requests_total{cache="miss"}', values: 0+10000x70 }
      - { series: 'wavesmith_errors_total{cause="unavailable"}', values: 0+100x70 }
      - { series: 'wavesmith_errors_total{cause="internal"}', values: 0+1x70 }
      - { series: 'wavesmith_request_seconds_bucket{cache="disk", le="0.025"}', values: 0+1000x70 }
      - { series: 'wavesmith_request_seconds_bucket{cache="disk", le="0.05"}', values: 0+1000x70 }
      - { series: 'wavesmith_request_seconds_bucket{cache="disk", le="+Inf"}', values: 0+1000x70 }
      - { series: 'wavesmith_queue_wait_seconds_bucket{priority="interactive", le="1"}', values: 0+95x70 }
      - { series: 'wavesmith_queue_wait_seconds_bucket{priority="interactive", le="2.5"}', values: 0+100x70 }
      - { series: 'wavesmith_queue_wait_seconds_bucket{priority="interactive", le="+Inf"}', values: 0+100x70 }
      - { series: 'wavesmith_cache_faults_total{tier="shared", kind="read"}', values: 0+1x70 }
      - { series: 'wavesmith_cache_faults_total{tier="disk", kind="write"}', values: 0x70 }
      - { series: 'wavesmith_cache_faults_total{tier="disk", kind="damaged"}', values: 0x30 1x40 }
      - { series: 'wavesmith_audits_total{result="different"}', values: 0x70 }
      - { series: 'wavesmith_worker_restarts_total{reason="crashed"}', values: 0+1x70 }
      - { series: 'wavesmith_refusals_total{reason="connections"}', values: 0x70 }
      - { series: 'wavesmith_build_info{backend="llvm", build="old"}', values: 1x20 }
      - { series: 'wavesmith_build_info{backend="llvm", build="new"}', values: 1x70 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"})) or vector(0)
        eval_time: 70m
        exp_samples: [{ value: 0 }]
  - name: a farm with every trouble raises every alert
    interval: 1m
    input_series:
      - { series: 'up{job="wavesmith", instance="a"}', values: 0x70 }
      - { series: 'up{job="wavesmith-proxy", instance="p"}', values: 0x70 }
      - { series: 'haproxy_backend_active_servers{job="wavesmith-proxy", proxy="nodes"}', values: 0x70 }
      - { series: 'wavesmith_requests_total{cache="miss"}', values: 0+10000x70 }
      - { series: 'wavesmith_errors_total{cause="unavailable"}', values: 0+1000x70 }
      - { series: 'wavesmith_errors_total{cause="internal"}', values: 0+20x70 }
      - { series: 'wavesmith_request_seconds_bucket{cache="disk", le="0.025"}', values: 0+900x70 }
      - { series: 'wavesmith_request_seconds_bucket{cache="disk", le="0.05"}', values: 0+1000x70 }
      - { series: 'wavesmith_request_seconds_bucket{cache="disk", le="+Inf"}', values: 0+1000x70 }
      - { series: 'wavesmith_queue_wait_seconds_bucket{priority="interactive", le="1"}', values: 0+50x70 }
      - { series: 'wavesmith_queue_wait_seconds_bucket{priority="interactive", le="2.5"}', values: 0+100x70 }
      - { series: 'wavesmith_queue_wait_seconds_bucket{priority="interactive", le="+Inf"}', values: 0+100x70 }
      - { series: 'wavesmith_cache_faults_total{tier="shared", kind="read"}', values: 0+30x70 }
      - { series: 'wavesmith_cache_faults_total{tier="disk", kind="write"}', values: 0+1x70 }
      - { series: 'wavesmith_cache_faults_total{tier="disk", kind="damaged"}', values: 0+1x70 }
      - { series: 'wavesmith_audits_total{result="different"}', values: 0x30 1x40 }
      - { series: 'wavesmith_worker_restarts_total{reason="crashed"}', values: 0+2x70 }
      - { series: 'wavesmith_refusals_total{reason="connections"}', values: 0+1x70 }
      - { series: 'wavesmith_build_info{backend="llvm", build="old"}', values: 1x70 }
      - { series: 'wavesmith_build_info{backend="llvm", build="new"}', values: 1x70 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"})) or vector(0)
        eval_time: 70m
        exp_samples: [{ value: 14 }]
