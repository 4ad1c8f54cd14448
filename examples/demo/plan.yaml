# One buyer's visit to the demo shop. With the demo running:
#   sluice rehearse http://127.0.0.1:8080 --admin http://127.0.0.1:9090 --plan plan.yaml
headers:
  cookie: sid={{buyer}}
view: { path: /products/42 }
order:
  path: /orders
  json: { sku: "42", quantity: 1 }
pay: { path: /pay }
