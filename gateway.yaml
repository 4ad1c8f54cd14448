# One sale of 100 phones. `npm start` runs this file before the example shop; `sluice check` validates it.
# ${NAME:-default} reads the environment, and works in any value.

listen: ${SLUICE_LISTEN:-127.0.0.1:8080}
admin:
  listen: ${SLUICE_ADMIN_LISTEN:-127.0.0.1:9090} # /metrics and /v1/sales; beyond loopback it needs a `token`

# With no `redis`, the ledger is embedded: one gateway, one worker. Its journal is kept in state_dir,
# so a restart goes on with the sale and never refills it.
workers: 1
state_dir: ${SLUICE_STATE_DIR:-.sluice} # relative to this file

# Only these may name the client in X-Forwarded-For, as the demo's crowd does. Put your load balancer here.
trusted_proxies: [127.0.0.1]

# Who the buyer is. Limits per user are only as strong as this is hard to get a second of.
user: cookie.sid

upstreams:
  shop:
    servers:
      - ${SHOP_URL_1:-http://127.0.0.1:3001}
      - ${SHOP_URL_2:-http://127.0.0.1:3002}
    timeout: 5s

switches:
  recommendations: on

sales:
  phone: # the name is the sale's identity in the ledger
    sku: "42"
    stock: 100
    per_user: 1
    hold: 15m # a unit that is not paid for by then goes back on sale
    # starts_at: 2027-01-01T10:00:00+08:00
    # ends_at: 2027-01-01T11:00:00+08:00
# The first match wins, and its chain runs in the order written: the cheapest refusals come first.
routes:
  - name: buy
    match: { method: POST, path: /orders }
    chain:
      - rate-limit: # 429 for whoever hammers
          limits:
            - { by: user, rate: 5/s }
            - { by: ip, rate: 300/m }
      - random-fail: { ratio: 0.2 } # 503 for one request in five
      - hash-route: { by: user } # a buyer stays with one server
      - circuit-breaker # spares a failing server; a bare name takes the defaults
      - stock-gate: # only a request that gets a unit goes on; 409 for the rest
          sku: body.sku
          quantity: body.quantity
          on_success: hold # until it is paid for

  - name: pay
    match: { method: POST, path: /pay }
    chain:
      - checkout # sells the buyer's hold, and refuses a buyer with none

  - name: product
    match: { method: GET, path: /products/:id }
    chain:
      - cache: { ttl: 10s, force: true } # fetched as an anonymous visitor, so safe to share

  - name: stock
    match: { method: GET, path: /stock }
    chain:
      - stock-status: { sale: phone } # units left, from the ledger: the shop is never asked

  - name: recommendations
    match: { path: /recommendations/* }
    chain: # while the switch is off, an empty list stands in
      - switch: { name: recommendations, reply: { status: 200, json: [] } }

  - name: rest
    match: { path: /* }
