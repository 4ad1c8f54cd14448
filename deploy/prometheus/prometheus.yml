# A sale can be over within a minute, which is Prometheus's usual interval.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: sluice # under this name, SluiceDown also fires for a gateway that has never answered
    static_configs:
      - targets: ["sluice:9090"] # the admin port of every gateway
