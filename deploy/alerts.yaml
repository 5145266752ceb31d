# Prometheus rules. They expect the scrape job `kube-controller-manager`, as kube-prometheus names it.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabHasNoLeader
        expr: max by (name) (leader_election_master_status{job="kube-controller-manager"}) == 0 or absent(leader_election_master_status{job="kube-controller-manager"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.name }}No manager holds the Lease {{ . }}.{{ else }}No controller manager can be scraped.{{ end }}"
      - alert: TrimtabLacksARight
        expr: sum by (verb, resource) (increase(trimtab_denied_writes_total{job="kube-controller-manager"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The manager may not {{ $labels.verb }} {{ $labels.resource }}. Check its RBAC and --use-service-account-credentials."
      # A retry may wait 1000 s, so the window is longer than that. One failure stays in it for less than `for`.
      - alert: TrimtabReconcilesFail
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="kube-controller-manager"}[20m])) / sum by (controller) (rate(controller_runtime_reconcile_total{job="kube-controller-manager"}[20m])) > 0.5
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Most reconciles of {{ $labels.controller }} fail. The log names the objects and the errors."
      - alert: TrimtabCacheIsFailing
        expr: trimtab_cache_failing{job="kube-controller-manager"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} cannot be listed or watched. The log says why."
      - alert: TrimtabSetsObjectsAside
        expr: trimtab_cache_set_aside_objects{job="kube-controller-manager"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some {{ $labels.resource }} cannot be decoded and are left alone. `trimtab plan` names them."
      - alert: TrimtabWatchLags
        expr: trimtab_watch_lag_seconds{job="kube-controller-manager"} > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The watch of {{ $labels.resource }} is over 30 s behind the manager's own writes."
      - alert: TrimtabQueueIsBacklogged
        expr: min_over_time(workqueue_depth{job="kube-controller-manager"}[15m]) > 100
        labels: {severity: warning}
        annotations:
          summary: "The queue {{ $labels.name }} has held over 100 keys for 15 minutes. See --kube-api-qps."
      - alert: TrimtabRequestsFail
        expr: sum(rate(rest_client_requests_total{job="kube-controller-manager",code=~"5..|401|403|429|<error>"}[5m])) / sum(rate(rest_client_requests_total{job="kube-controller-manager"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the manager's requests to the API server fail.
      - alert: TrimtabPanics
        expr: increase(controller_runtime_reconcile_panics_total{job="kube-controller-manager"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A reconcile of {{ $labels.controller }} panicked. That is a bug; the log names the object."
