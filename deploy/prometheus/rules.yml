# The 30s windows need a scrape at least every 10s. Test with: promtool test rules rules.test.yml
groups:
  - name: sluice-funnel
    rules:
      # In Kubernetes, gateways share their job with other pods. So a target counts as a gateway by the name of its job,
      # by the label that deploy/kubernetes.yaml gives it, or because it has lately answered as one.
      - record: instance:sluice_up
        expr: |
          up{job="sluice"}
          or up{app_kubernetes_io_name="sluice"}
          or (up and on (job, instance, pod) last_over_time(sluice_build_info[1h]))

      # A series appears with its first request, and rate() would miss all that it counted before its first scrape.
      # In a flash sale that is the peak. So a new series of a gateway that was already up counts from zero.
      - record: instance_route_plugin_outcome:sluice_requests:rate30s
        expr: |
          sum by (job, namespace, instance, route, plugin, outcome) (
            (
              (sluice_requests_total unless sluice_requests_total offset 30s) / 30
              and on (job, instance) (up offset 30s == 1)
            )
            or rate(sluice_requests_total[30s])
          )

      - record: instance_route_plugin_outcome:sluice_endpoint_requests:rate30s
        expr: |
          sum by (job, namespace, instance, route, plugin, outcome) (
            (
              (sluice_endpoint_requests_total unless sluice_endpoint_requests_total offset 30s) / 30
              and on (job, instance) (up offset 30s == 1)
            )
            or rate(sluice_endpoint_requests_total[30s])
          )

      - record: instance_server_result:sluice_upstream_calls:rate30s
        expr: |
          sum by (job, namespace, instance, upstream, server, result) (
            (
              (sluice_upstream_calls_total unless sluice_upstream_calls_total offset 30s) / 30
              and on (job, instance) (up offset 30s == 1)
            )
            or rate(sluice_upstream_calls_total[30s])
          )

      # Requests for the shop: without those for Sluice's own addresses, such as a waiting room's polls.
      - record: instance_route_plugin_outcome:sluice_shop_requests:rate30s
        expr: |
          clamp_min(
            instance_route_plugin_outcome:sluice_requests:rate30s
            - instance_route_plugin_outcome:sluice_endpoint_requests:rate30s,
            0
          )
          or instance_route_plugin_outcome:sluice_requests:rate30s

      - record: route_plugin_outcome:sluice_requests:rate30s
        expr: sum by (route, plugin, outcome) (instance_route_plugin_outcome:sluice_requests:rate30s)

      - record: plugin:sluice_requests_ended:ratio_rate30s
        expr: |
          sum by (plugin) (route_plugin_outcome:sluice_requests:rate30s)
          / on () group_left () (sum(route_plugin_outcome:sluice_requests:rate30s) > 0)

      - record: route_plugin:sluice_requests_ended:ratio_rate30s
        expr: |
          sum by (route, plugin) (route_plugin_outcome:sluice_requests:rate30s)
          / on (route) group_left () (sum by (route) (route_plugin_outcome:sluice_requests:rate30s) > 0)

      - record: route:sluice_requests_filtered:ratio_rate30s
        expr: |
          sum by (route) (
            route_plugin:sluice_requests_ended:ratio_rate30s{plugin!="upstream"}
            or 0 * route_plugin:sluice_requests_ended:ratio_rate30s
          )

      - record: sluice:requests_filtered:ratio_rate30s
        expr: |
          sum(
            plugin:sluice_requests_ended:ratio_rate30s{plugin!="upstream"}
            or 0 * plugin:sluice_requests_ended:ratio_rate30s
          )

  # Every gateway reports the whole of a sale, so alerts about one take the maximum, and fire once.
  # They do so for each job and namespace, since one Prometheus may scrape several fleets.
  - name: sluice-alerts
    rules:
      - alert: SluiceDown
        expr: instance:sluice_up == 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # A pod that is gone is no longer a target, so SluiceDown says nothing of it.
      - alert: SluiceGone
        expr: >
          group by (job, namespace) (last_over_time(instance:sluice_up[15m]))
          unless group by (job, namespace) (instance:sluice_up)
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "The job {{ $labels.job }} had gateways, and now has none."

      # At Prometheus's default of one scrape a minute, every rate here is empty, and so looks quiet.
      - alert: SluiceScrapedTooSeldom
        expr: max by (job, namespace) (count_over_time(up[2m]) and instance:sluice_up) < 10
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "The job {{ $labels.job }} must scrape the gateways at least every 10s."

      - alert: SluiceSaleFrozen
        expr: max by (job, namespace, sale) (sluice_sale_frozen) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.sale }} is frozen. The gateways' log names the command to run."

      # The counter covers a store that looks well at each scrape, and fails orders in between.
      - alert: SluiceStoreDown
        expr: sluice_store_up == 0 or increase(sluice_store_failures_total[14s]) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use the store, and refuses orders for {{ $labels.sale }}."

      # The second part is for a database that takes probes, and fails a sale's commits.
      - alert: SluiceDatabaseDown
        expr: >
          sluice_database_workers_down > 0
          or sum without (result) (increase(sluice_database_commits_total{result="failed"}[14s])) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot commit to the database, and refuses orders."

      # An idle sale has no series, so this is all that shows of an outage between two slots.
      - alert: SluiceCatalogueDown
        expr: sluice_catalogue_up == 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read the catalogue, and would miss a new sale."

      - alert: SluiceClaimsInDoubt
        expr: max by (job, namespace, sale) (sluice_stock_units{state="in_doubt"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sale }} has {{ $value }} units in doubt. Confirm or release them in the war room."

      # It needs no breaker and no health check. One error stays in the rate for 30s, so the wait is longer than that.
      - alert: SluiceShopFailing
        expr: >
          sum by (job, namespace, upstream, server) (
            instance_server_result:sluice_upstream_calls:rate30s{result=~"server_error|failed|timed_out"}
          )
          / sum by (job, namespace, upstream, server) (
            instance_server_result:sluice_upstream_calls:rate30s{result!~"abandoned|not_sent"}
          )
          > 0.1
        for: 45s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.server }} fails {{ $value | humanizePercentage }} of its calls, by an error or a timeout."

      # Buyers may all leave before a call times out, and then none counts as failed.
      - alert: SluiceShopSilent
        expr: >
          sum by (job, namespace, upstream, server) (sluice_upstream_waiting) > 0
          unless sum by (job, namespace, upstream, server) (
            instance_server_result:sluice_upstream_calls:rate30s{result=~"answered|server_error"}
          ) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.server }} has answered nothing for 30s, and {{ $value }} calls wait for it."

      # Half-open counts too, or each probe would start the wait afresh.
      - alert: SluiceCircuitOpen
        expr: max by (job, namespace, route, server) (sluice_circuit_state) > 0
        for: 15s
        labels: { severity: warning }
        annotations:
          summary: "The breaker of {{ $labels.route }} is open for {{ $labels.server }}."

      - alert: SluiceQueueBacklog
        expr: max by (job, namespace, sale) (sluice_queue_oldest_seconds) > 60
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: "An order for {{ $labels.sale }} has been queued for {{ $value | humanizeDuration }}."

      - alert: SluiceEventsBacklog
        expr: max by (job, namespace, sale) (sluice_events_unread) > 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A reader is {{ $value }} events behind on {{ $labels.sale }}."

      - alert: SluiceEventSinkLagging
        expr: max by (job, namespace, sink) (sluice_events_lag_seconds) > 60
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "An event has waited for {{ $labels.sink }} for {{ $value | humanizeDuration }}. The log has the cause."

      - alert: SluiceReloadFailed
        expr: sluice_config_last_reload_successful == 0
        for: 15s
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new config, and still serves the old one."

      - alert: SluiceConfigsDiffer
        expr: count by (job, namespace) (count by (job, namespace, hash) (sluice_config_info)) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The gateways run {{ $value }} different configs."

      - alert: SluiceCacheNotRefreshing
        expr: sum by (job, namespace, route) (rate(sluice_cache_refresh_failures_total[1m])) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The cache of {{ $labels.route }} keeps failing to refresh its pages."

      - alert: SluiceOverloaded
        expr: max_over_time(sluice_workers_lagging[30s]) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has more requests than it can serve, and sheds some."
