global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alert-rules.yml

scrape_configs:
  # Each replica is scraped by its own address: behind a balancer, their counters would mix.
  # The alert rules expect this job name.
  - job_name: loopwarden
    dns_sd_configs:
      - names: [loopwarden]
        type: A
        port: 4101
        refresh_interval: 15s
