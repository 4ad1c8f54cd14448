# One gateway, with Redis, Prometheus and Grafana. docs/deploying.md lists the variables to set.
name: sluice

services:
  sluice:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      SHOP_URL: ${SHOP_URL:?the address of the shop, such as http://host.docker.internal:3000}
      SALE_STARTS_AT: ${SALE_STARTS_AT:?a time to come, such as 2027-01-01T10:00:00+08:00}
      SLUICE_ADMIN_TOKEN: ${SLUICE_ADMIN_TOKEN:?a random string}
      SLUICE_SECRET: ${SLUICE_SECRET:?a random string of 16 characters or more}
    ports: ["8080:8080", "127.0.0.1:9090:9090"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      # The folder, since a mounted file does not follow an editor that saves by renaming.
      - ./compose:/etc/sluice:ro
      - sluice:/var/lib/sluice
    read_only: true
    tmpfs: [/tmp] # for the warm-up
    cap_drop: [ALL]
    ulimits: { nofile: 131072 }
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9090/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
      timeout: 5s
    stop_grace_period: 60s # drain_delay, drain_time, 5s to settle claims, and 10s to hand journals on
    restart: unless-stopped
    depends_on:
      redis: { condition: service_healthy }

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?a password for the user admin}
    ports: ["127.0.0.1:3030:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/sluice.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  sluice:
  redis:
  prometheus:
  grafana:
