listen: 0.0.0.0:8080
admin:
  listen: 0.0.0.0:9090
  token: ${SLUICE_ADMIN_TOKEN}
workers: auto
redis: redis://redis:6379
state_dir: /var/lib/sluice
secret: ${SLUICE_SECRET}

# Fit the rest to your shop. Saving the file applies it.
user: cookie.sid
upstreams:
  shop: { servers: ["${SHOP_URL}"] }
sales:
  phone: { sku: "42", stock: 100, starts_at: "${SALE_STARTS_AT}" }
routes:
  - name: buy
    match: { method: POST, path: /orders }
    chain:
      - rate-limit: { limits: { by: user, rate: 5/s } }
      - stock-gate: { sku: body.sku, quantity: body.quantity, on_success: sell }
  - name: rest
    match: { path: /* }
