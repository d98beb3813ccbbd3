global:
  scrape_interval: 5s

rule_files: [monitoring/alerts.yml]

scrape_configs:
  - job_name: opserve
    authorization: {credentials_file: /tmp/opserve-api-key} # Compose writes it, perhaps empty
    dns_sd_configs: # every replica, not nginx, which would show one at random
      - names: [opserve]
        type: A
        port: 8000
        refresh_interval: 5s
