# Prometheus rules. They expect the scrape job `kube-controller-manager`, as kube-prometheus names it.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabHasNoLeader
        expr: sum(leader_election_master_status{job="kube-controller-manager"}) == 0 or absent(leader_election_master_status{job="kube-controller-manager"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller manager holds the Lease, or none can be scraped.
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
        expr: sum(rate(rest_client_requests_total{job="kube-controller-manager",code=~"5..|429|<error>"}[5m])) / sum(rate(rest_client_requests_total{job="kube-controller-manager"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the manager's requests to the API server fail.
      - alert: TrimtabPanics
        expr: increase(controller_runtime_reconcile_panics_total{job="kube-controller-manager"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A reconcile of {{ $labels.controller }} panicked. That is a bug; the log names the object."
