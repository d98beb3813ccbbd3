global:
  scrape_interval: 5s

rule_files: [monitoring/alerts.yml]

scrape_configs:
  - job_name: opserve
    # With OPSERVE_API_KEY set, mount a file that holds the key and add:
    #   authorization: {credentials_file: /run/secrets/opserve_api_key}
    dns_sd_configs: # every replica, not nginx, which would show one at random
      - names: [opserve]
        type: A
        port: 8000
        refresh_interval: 5s
