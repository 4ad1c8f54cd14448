listen: ${SLUICE_LISTEN:-127.0.0.1:8080}
plugins: [./dist/members-first.js]

jwt: { secret: "${JWT_SECRET}" }
user: jwt.sub

upstreams:
  shop: { servers: ["${SHOP_URL:-http://127.0.0.1:3000}"] }

sales:
  phone: { sku: "42", stock: 100, starts_at: "${SALE_STARTS_AT:-2027-01-01T10:00:00+08:00}" }

routes:
  - name: buy
    match: { method: POST, path: /orders }
    chain:
      - members-first: { sale: phone, by: jwt.tier, members: [gold, silver], head_start: 10m }
      - stock-gate: { sku: body.sku, quantity: body.quantity, on_success: sell }
  - name: rest
    match: { path: /* }
