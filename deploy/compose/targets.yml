- labels: { job: wavesmith }
  targets: ["node1:9464", "node2:9464"]
- labels: { job: wavesmith-proxy }
  targets: ["proxy:8404"]
