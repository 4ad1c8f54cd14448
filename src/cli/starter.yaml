# A sale of 100 units, in front of a shop that takes `POST /orders` with {"sku": 42, "quantity": 1}.
# Fit the five numbered places to your shop, then run `sluice check` and `sluice start`.
# If your shop orders a cart, start from a recipe instead: `sluice init --help` lists them.

listen: ${SLUICE_LISTEN:-127.0.0.1:8080}
admin:
  listen: ${SLUICE_ADMIN_LISTEN:-127.0.0.1:9090} # /metrics and /v1/sales; beyond loopback it needs a `token`
trusted_proxies: [127.0.0.1] # whatever ends TLS in front of Sluice; otherwise all buyers share its address

# Without Redis there is one gateway, and its ledger is in .sluice/ beside this file.
# redis: redis://127.0.0.1:6379

upstreams:
  shop:
    servers: ["${SHOP_URL:-http://127.0.0.1:3000}"] # 1. the shop; buyers must not be able to reach it directly

user: cookie.sid # 2. what names the buyer, such as header.x-user-id or jwt.sub

sales:
  flash: # the ledger knows a sale by its name: the next sale needs another
    sku: "${SALE_SKU:-42}" # 3. what is on sale, and how much
    stock: ${SALE_STOCK:-100}
    per_user: ${SALE_PER_USER:-1}
    # starts_at: 2027-01-01T10:00:00+08:00
# The first match wins, and its chain runs in the order written.
routes:
  - name: buy
    match: { method: POST, path: /orders } # 4. the request that places an order
    chain:
      - rate-limit:
          limits:
            - { by: user, rate: 5/s }
            - { by: ip, rate: 300/m }
      - stock-gate:
          sku: body.sku # 5. where it names the product and the quantity
          quantity: body.quantity
          on_success: sell
          # A 4xx frees the unit. If your shop reports failure with a 200, say what that looks like:
          # failure: [{ json: { ok: false } }, { status: 4xx }]

  - name: rest
    match: { path: /* }
