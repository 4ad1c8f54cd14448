# The 30s windows need a scrape at least every 10s. Test with: promtool test rules rules.test.yml
groups:
  - name: sluice-funnel
    rules:
      # A series appears with its first request, and rate() would miss all that it counted before its first scrape.
      # In a flash sale that is the peak. So a new series of a gateway that was already up counts from zero.
      - record: route_plugin_outcome:sluice_requests:rate30s
        expr: |
          sum by (route, plugin, outcome) (
            (
              (sluice_requests_total unless sluice_requests_total offset 30s) / 30
              and on (job, instance) (up offset 30s == 1)
            )
            or rate(sluice_requests_total[30s])
          )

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
  - name: sluice-alerts
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: SluiceSaleFrozen
        expr: max by (sale) (sluice_sale_frozen) == 1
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
        expr: max by (sale) (sluice_stock_units{state="in_doubt"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sale }} has {{ $value }} units in doubt. Confirm or release them in the war room."

      # Half-open counts too, or each probe would start the wait afresh.
      - alert: SluiceCircuitOpen
        expr: max by (route, server) (sluice_circuit_state) > 0
        for: 15s
        labels: { severity: warning }
        annotations:
          summary: "The breaker of {{ $labels.route }} is open for {{ $labels.server }}."

      - alert: SluiceQueueBacklog
        expr: max by (sale) (sluice_queue_oldest_seconds) > 60
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: "An order for {{ $labels.sale }} has been queued for {{ $value | humanizeDuration }}."

      - alert: SluiceEventsBacklog
        expr: max by (sale) (sluice_events_unread) > 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A reader is {{ $value }} events behind on {{ $labels.sale }}."

      - alert: SluiceEventSinkLagging
        expr: max by (sink) (sluice_events_lag_seconds) > 60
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
        expr: count(count by (hash) (sluice_config_info)) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The gateways run {{ $value }} different configs."

      - alert: SluiceCacheNotRefreshing
        expr: sum by (route) (rate(sluice_cache_refresh_failures_total[1m])) > 0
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
