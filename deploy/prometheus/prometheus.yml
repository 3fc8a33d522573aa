global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: forkpoint
    authorization: { credentials_file: /run/secrets/token }
    # Compose's DNS gives every replica of a service.
    dns_sd_configs:
      - { names: [features, regions, policy, alerts], type: A, port: 7471 }
      - { names: [gateway], type: A, port: 7465 }
