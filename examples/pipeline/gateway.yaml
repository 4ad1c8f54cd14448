# run.js sets the variables.
listen: 127.0.0.1:0
admin: { listen: 127.0.0.1:0 }
state_dir: ${STATE_DIR}
redis: ${REDIS_URL}
secret: ${SLUICE_SECRET}

# In production, use a claim of a signed token (jwt.sub), or a session cookie.
user: header.x-customer

# Your shop's pages would be here. This example sends nothing to it.
upstreams:
  shop: { servers: [http://127.0.0.1:3000] }

sales:
  phone: { sku: "42", stock: 50 }

routes:
  - name: buy
    match: { method: POST, path: /orders }
    chain:
      - stock-gate:
          sku: body.sku
          on_success: sell
          queue:
            to:
              amqp:
                url: ${AMQP_URL}
                exchange: shop
                reply_queue: shop.reports
            headers: [x-customer]
            idempotent: on # The worker writes each order once, however often it gets it.
            report_timeout: 5m
