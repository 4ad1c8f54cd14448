# The demo's sale behind a waiting room: `npm start -- --room`. ../../gateway.yaml explains the keys they share.

listen: ${SLUICE_LISTEN:-127.0.0.1:8080}
admin:
  listen: ${SLUICE_ADMIN_LISTEN:-127.0.0.1:9090}
state_dir: ${SLUICE_STATE_DIR:-.sluice}
trusted_proxies: [127.0.0.1]

user: cookie.sid # a place belongs to this

upstreams:
  shop:
    servers:
      - ${SHOP_URL_1:-http://127.0.0.1:3001}
      - ${SHOP_URL_2:-http://127.0.0.1:3002}

sales:
  phone:
    sku: "42"
    stock: 100
    starts_at: ${SALE_STARTS_AT:-2027-01-01T10:00:00+08:00} # whoever is there by then is in the draw

routes:
  - name: product
    match: { method: GET, path: /products/:id }
    replies: # the shop's front page hands out the cookie, and leads back here
      no_user: { status: 302, headers: { Location: / } }
    chain:
      - waiting-room: # a browser without a pass gets the waiting page
          sale: phone
          rate: ${ROOM_RATE:-3/s}
          pass: 2m
          per_address: 20 # anyone can get another of this shop's cookies
      - cache: { ttl: 10s, force: true }

  - name: buy
    match: { method: POST, path: /orders }
    chain:
      - waiting-room: { sale: phone } # the same room, so skipping the page is no use
      - stock-gate: { sku: body.sku, quantity: body.quantity, on_success: hold }

  - name: pay
    match: { method: POST, path: /pay }
    chain:
      - checkout

  - name: stock
    match: { method: GET, path: /stock }
    chain:
      - stock-status: { sale: phone }

  - name: rest
    match: { path: /* }
