# Scrapes what targets.yml lists: nodes as the job `wavesmith`, and proxies as `wavesmith-proxy`.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: wavesmith
    file_sd_configs:
      - files: [targets.yml]
