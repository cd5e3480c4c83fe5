apiVersion: 1
providers:
  - { name: wavesmith, type: file, options: { path: /etc/grafana/dashboards } }
