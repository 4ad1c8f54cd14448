rule_files: [rules.yml]
evaluation_interval: 5s

tests:
  - name: the ratios cover all gateways, and a route that filters nothing has 0
    interval: 5s
    input_series:
      - {
          series: 'sluice_requests_total{instance="a", route="buy", plugin="rate-limit", outcome="rate_limited"}',
          values: 0+20x12,
        }
      - {
          series: 'sluice_requests_total{instance="b", route="buy", plugin="rate-limit", outcome="rate_limited"}',
          values: 0+10x12,
        }
      - {
          series: 'sluice_requests_total{instance="a", route="buy", plugin="upstream", outcome="forwarded"}',
          values: 0+10x12,
        }
      - {
          series: 'sluice_requests_total{instance="a", route="rest", plugin="upstream", outcome="forwarded"}',
          values: 0+40x12,
        }
      - { series: 'sluice_requests_total{instance="a", route="idle", plugin="cache", outcome="hit"}', values: 7x12 }
    promql_expr_test:
      - expr: sluice:requests_filtered:ratio_rate30s + 0
        eval_time: 1m
        exp_samples:
          - { labels: "{}", value: 0.375 }
      - expr: route:sluice_requests_filtered:ratio_rate30s + 0
        eval_time: 1m
        exp_samples:
          - { labels: '{route="buy"}', value: 0.75 }
          - { labels: '{route="rest"}', value: 0 }
      - expr: plugin:sluice_requests_ended:ratio_rate30s + 0
        eval_time: 1m
        exp_samples:
          - { labels: '{plugin="rate-limit"}', value: 0.375 }
          - { labels: '{plugin="upstream"}', value: 0.625 }
          - { labels: '{plugin="cache"}', value: 0 }

  - name: a burst before a series' first scrape counts, and the past of a newly scraped gateway does not
    interval: 5s
    input_series:
      - { series: 'up{instance="a"}', values: 1x24 }
      - {
          series: 'sluice_requests_total{instance="a", route="buy", plugin="stock-gate", outcome="sold_out"}',
          values: _x10 3000x12,
        }
      - {
          series: 'sluice_requests_total{instance="b", route="buy", plugin="stock-gate", outcome="sold_out"}',
          values: _x10 999999x12,
        }
    promql_expr_test:
      - expr: sum(route_plugin_outcome:sluice_requests:rate30s)
        eval_time: 1m
        exp_samples:
          - { labels: "{}", value: 100 }
      - expr: sum(route_plugin_outcome:sluice_requests:rate30s)
        eval_time: 100s
        exp_samples:
          - { labels: "{}", value: 0 }

  - name: polls are no requests for the shop
    interval: 5s
    input_series:
      - { series: 'sluice_requests_total{route="buy", plugin="waiting-room", outcome="served"}', values: 0+50x12 }
      - {
          series: 'sluice_endpoint_requests_total{route="buy", plugin="waiting-room", outcome="served"}',
          values: 0+40x12,
        }
      - { series: 'sluice_requests_total{route="buy", plugin="upstream", outcome="forwarded"}', values: 0+5x12 }
    promql_expr_test:
      - expr: sum by (plugin) (instance_route_plugin_outcome:sluice_shop_requests:rate30s)
        eval_time: 1m
        exp_samples:
          - { labels: '{plugin="waiting-room"}', value: 2 }
          - { labels: '{plugin="upstream"}', value: 1 }

  - name: one missed scrape is no outage, and of a job's targets only the gateways count
    interval: 5s
    input_series:
      - { series: 'up{job="sluice", instance="a"}', values: 1 0 1 0x6 }
      - { series: 'up{job="other", instance="b"}', values: 0x9 }
      - { series: 'up{job="pods", instance="c", app_kubernetes_io_name="sluice"}', values: 0x9 }
      - { series: 'up{job="pods", instance="d", pod="gate"}', values: 1 0x8 }
      - { series: 'sluice_build_info{job="pods", instance="d", pod="gate"}', values: 1 stale }
      - { series: 'up{job="pods", instance="d", pod="shop"}', values: 0x9 }
    alert_rule_test:
      - { alertname: SluiceDown, eval_time: 10s }
      - alertname: SluiceDown
        eval_time: 35s
        exp_alerts:
          - exp_labels: { severity: critical, job: sluice, instance: a }
            exp_annotations:
              summary: a does not answer scrapes.
          - exp_labels: { severity: critical, job: pods, instance: c, app_kubernetes_io_name: sluice }
            exp_annotations:
              summary: c does not answer scrapes.
          - exp_labels: { severity: critical, job: pods, instance: d, pod: gate }
            exp_annotations:
              summary: d does not answer scrapes.
    promql_expr_test:
      - expr: ALERTS{alertname="SluiceDown", alertstate="firing", instance="a"}
        eval_time: 25s

  - name: a fleet whose pods are all gone, unlike one whose pod was replaced
    interval: 5s
    input_series:
      - { series: 'up{job="sluice", namespace="shop", instance="a"}', values: 1 1 stale }
      - { series: 'up{job="sluice", namespace="test", instance="b"}', values: 1 1 stale }
      - { series: 'up{job="sluice", namespace="test", instance="c"}', values: _ _ _ 1x9 }
    alert_rule_test:
      - alertname: SluiceGone
        eval_time: 40s
        exp_alerts:
          - exp_labels: { severity: critical, job: sluice, namespace: shop }
            exp_annotations:
              summary: The job sluice had gateways, and now has none.

  - name: a scrape each minute, unlike one every 10s
    interval: 10s
    input_series:
      - { series: 'up{job="sluice", namespace="shop"}', values: 1 _x5 1 _x5 1 _x5 1 _x5 1 }
      - { series: 'up{job="sluice", namespace="test"}', values: 1x24 }
    alert_rule_test:
      - alertname: SluiceScrapedTooSeldom
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, job: sluice, namespace: shop }
            exp_annotations:
              summary: The job sluice must scrape the gateways at least every 10s.

  - name: a frozen sale fires at once, and once for all gateways
    interval: 5s
    input_series:
      - { series: 'sluice_sale_frozen{sale="phone", instance="a"}', values: 0 1 }
      - { series: 'sluice_sale_frozen{sale="phone", instance="b"}', values: 0 1 }
    alert_rule_test:
      - { alertname: SluiceSaleFrozen, eval_time: 0s }
      - alertname: SluiceSaleFrozen
        eval_time: 5s
        exp_alerts:
          - exp_labels: { severity: critical, sale: phone }
            exp_annotations:
              summary: phone is frozen. The gateways' log names the command to run.

  - name: a store that stays away or keeps failing orders, unlike one that failed once
    interval: 5s
    input_series:
      - { series: 'sluice_store_up{sale="phone", instance="a"}', values: 1 0x6 }
      - { series: 'sluice_store_up{sale="phone", instance="b"}', values: 1 0 1 1 0 1 1 }
      - { series: 'sluice_store_failures_total{sale="phone", instance="b"}', values: 0+1x6 }
      - { series: 'sluice_store_up{sale="phone", instance="c"}', values: 1 0 1x5 }
      - { series: 'sluice_store_failures_total{sale="phone", instance="c"}', values: 0 9x6 }
    alert_rule_test:
      - { alertname: SluiceStoreDown, eval_time: 10s }
      - alertname: SluiceStoreDown
        eval_time: 20s
        exp_alerts:
          - exp_labels: { severity: critical, sale: phone, instance: a }
            exp_annotations:
              summary: a cannot use the store, and refuses orders for phone.
          - exp_labels: { severity: critical, sale: phone, instance: b }
            exp_annotations:
              summary: b cannot use the store, and refuses orders for phone.

  - name: a database that is down or keeps failing commits, unlike one that failed once
    interval: 5s
    input_series:
      - { series: 'sluice_database_workers_down{instance="a"}', values: 0 2x8 }
      - { series: 'sluice_database_commits_total{instance="a", result="failed"}', values: 0+3x9 }
      - { series: 'sluice_database_workers_down{instance="b"}', values: 0x9 }
      - { series: 'sluice_database_commits_total{instance="b", result="failed"}', values: 0+1x9 }
      - { series: 'sluice_database_workers_down{instance="c"}', values: 0 1 0x7 }
      - { series: 'sluice_database_commits_total{instance="c", result="failed"}', values: 0 1x8 }
      - { series: 'sluice_database_commits_total{instance="c", result="ok"}', values: 0+50x9 }
      - { series: 'sluice_database_workers_down{instance="d"}', values: 0 1x8 }
    alert_rule_test:
      - { alertname: SluiceDatabaseDown, eval_time: 15s }
      - alertname: SluiceDatabaseDown
        eval_time: 20s
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot commit to the database, and refuses orders.
          - exp_labels: { severity: critical, instance: b }
            exp_annotations:
              summary: b cannot commit to the database, and refuses orders.
          - exp_labels: { severity: critical, instance: d }
            exp_annotations:
              summary: d cannot commit to the database, and refuses orders.

  - name: a gateway cannot read the catalogue
    interval: 5s
    input_series:
      - { series: 'sluice_catalogue_up{instance="a"}', values: 1 0x6 }
      - { series: 'sluice_catalogue_up{instance="b"}', values: 1 0 1x5 }
    alert_rule_test:
      - alertname: SluiceCatalogueDown
        eval_time: 20s
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot read the catalogue, and would miss a new sale.

  - name: doubts are not summed over gateways
    interval: 5s
    input_series:
      - { series: 'sluice_stock_units{sale="phone", state="in_doubt", instance="a"}', values: 0 2x20 }
      - { series: 'sluice_stock_units{sale="phone", state="in_doubt", instance="b"}', values: 0 2x20 }
      - { series: 'sluice_stock_units{sale="watch", state="held"}', values: 5x20 }
    alert_rule_test:
      - { alertname: SluiceClaimsInDoubt, eval_time: 1m }
      - alertname: SluiceClaimsInDoubt
        eval_time: 70s
        exp_alerts:
          - exp_labels: { severity: warning, sale: phone }
            exp_annotations:
              summary: phone has 2 units in doubt. Confirm or release them in the war room.

  - name: a server that keeps failing, unlike one that failed once, or whose clients leave
    interval: 5s
    input_series:
      - { series: 'sluice_upstream_calls_total{server="one", result="answered"}', values: 0+30x20 }
      - { series: 'sluice_upstream_calls_total{server="one", result="server_error"}', values: 0+5x20 }
      - { series: 'sluice_upstream_calls_total{server="one", result="timed_out"}', values: 0+5x20 }
      - { series: 'sluice_upstream_calls_total{server="two", result="failed"}', values: 0x3 1x16 }
      - { series: 'sluice_upstream_calls_total{server="three", result="answered"}', values: 0+1x20 }
      - { series: 'sluice_upstream_calls_total{server="three", result="abandoned"}', values: 0+9x20 }
    alert_rule_test:
      - { alertname: SluiceShopFailing, eval_time: 45s }
      - alertname: SluiceShopFailing
        eval_time: 65s
        exp_alerts:
          - exp_labels: { severity: critical, server: one }
            exp_annotations:
              summary: one fails 25% of its calls, by an error or a timeout.

  - name: a server that hangs, unlike one that is busy or idle
    interval: 5s
    input_series:
      - { series: 'sluice_upstream_waiting{server="one"}', values: 7x20 }
      - { series: 'sluice_upstream_calls_total{server="one", result="answered"}', values: 0 9x19 }
      - { series: 'sluice_upstream_waiting{server="two"}', values: 7x20 }
      - { series: 'sluice_upstream_calls_total{server="two", result="answered"}', values: 0+1x20 }
      - { series: 'sluice_upstream_waiting{server="three"}', values: 0x20 }
    alert_rule_test:
      - { alertname: SluiceShopSilent, eval_time: 30s }
      - alertname: SluiceShopSilent
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, server: one }
            exp_annotations:
              summary: one has answered nothing for 30s, and 7 calls wait for it.

  - name: a breaker whose probes fail
    interval: 5s
    input_series:
      - { series: 'sluice_circuit_state{route="buy", server="one"}', values: 0 2 1 2 1 2 }
    alert_rule_test:
      - { alertname: SluiceCircuitOpen, eval_time: 10s }
      - alertname: SluiceCircuitOpen
        eval_time: 25s
        exp_alerts:
          - exp_labels: { severity: warning, route: buy, server: one }
            exp_annotations:
              summary: The breaker of buy is open for one.

  - name: a queue that does not move
    interval: 5s
    input_series:
      - { series: 'sluice_queue_oldest_seconds{sale="phone"}', values: 0+5x30 }
    alert_rule_test:
      - { alertname: SluiceQueueBacklog, eval_time: 90s }
      - alertname: SluiceQueueBacklog
        eval_time: 100s
        exp_alerts:
          - exp_labels: { severity: warning, sale: phone }
            exp_annotations:
              summary: An order for phone has been queued for 1m 40s.

  - name: a reader that stays behind
    interval: 5s
    input_series:
      - { series: 'sluice_events_unread{sale="phone"}', values: 2000x70 }
      - { series: 'sluice_events_unread{sale="watch"}', values: 900x70 }
    alert_rule_test:
      - { alertname: SluiceEventsBacklog, eval_time: 4m }
      - alertname: SluiceEventsBacklog
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, sale: phone }
            exp_annotations:
              summary: A reader is 2000 events behind on phone.

  - name: a sink that stops taking events, beside one that is slow for a moment
    interval: 5s
    input_series:
      - { series: 'sluice_events_lag_seconds{sink="amqp",instance="a"}', values: 0+5x30 }
      - { series: 'sluice_events_lag_seconds{sink="amqp",instance="b"}', values: 0+5x30 }
      - { series: 'sluice_events_lag_seconds{sink="kafka",instance="a"}', values: 0+5x20 0x9 }
    alert_rule_test:
      - { alertname: SluiceEventSinkLagging, eval_time: 2m }
      - alertname: SluiceEventSinkLagging
        eval_time: 2m10s
        exp_alerts:
          - exp_labels: { severity: warning, sink: amqp }
            exp_annotations:
              summary: An event has waited for amqp for 2m 10s. The log has the cause.

  - name: a file that stays broken
    interval: 5s
    input_series:
      - { series: 'sluice_config_last_reload_successful{instance="a"}', values: 1 0 1 0x6 }
    alert_rule_test:
      - { alertname: SluiceReloadFailed, eval_time: 20s }
      - alertname: SluiceReloadFailed
        eval_time: 35s
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a refused its new config, and still serves the old one.

  - name: a gateway that missed an edit, unlike one of another fleet
    interval: 5s
    input_series:
      - { series: 'sluice_config_info{instance="a", hash="x"}', values: 1x70 }
      - { series: 'sluice_config_info{instance="b", hash="x"}', values: 1x70 }
      - { series: 'sluice_config_info{instance="c", hash="y"}', values: 1x70 }
      - { series: 'sluice_config_info{namespace="test", instance="d", hash="z"}', values: 1x70 }
    alert_rule_test:
      - { alertname: SluiceConfigsDiffer, eval_time: 4m }
      - alertname: SluiceConfigsDiffer
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The gateways run 2 different configs.

  - name: refreshes that keep failing, unlike one that failed once
    interval: 5s
    input_series:
      - { series: 'sluice_cache_refresh_failures_total{route="product"}', values: 0+1x40 }
      - { series: 'sluice_cache_refresh_failures_total{route="home"}', values: 0 1x40 }
    alert_rule_test:
      - { alertname: SluiceCacheNotRefreshing, eval_time: 90s }
      - alertname: SluiceCacheNotRefreshing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, route: product }
            exp_annotations:
              summary: The cache of product keeps failing to refresh its pages.

  - name: a gateway that sheds on and off
    interval: 5s
    input_series:
      - { series: 'sluice_workers_lagging{instance="a"}', values: 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 }
    alert_rule_test:
      - { alertname: SluiceOverloaded, eval_time: 30s }
      - alertname: SluiceOverloaded
        eval_time: 70s
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a has more requests than it can serve, and sheds some.
