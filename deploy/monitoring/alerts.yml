# Prometheus alert rules. The thresholds are a starting point; set them from your own objectives.
groups:
  - name: opserve
    rules:
      - alert: OpserveDown
        expr: up{job=~".*opserve.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped: it is down, or the API key is wrong."
      - alert: OpserveModelUnavailable
        expr: max by (job, model, version) (opserve_model_state{state="UNAVAILABLE"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }} is not served; GET /v1/models says why."
      - alert: OpserveModelOutdated
        expr: max by (job, model, version) (opserve_model_outdated) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The new files of {{ $labels.model }} were refused, and the old ones still serve."
      - alert: OpserveModelFailing
        expr: |
          sum by (job, model, version) (rate(opserve_model_failures_total{status=~"5.."}[5m]))
          / (
            sum by (job, model, version) (rate(opserve_model_failures_total[5m]))
            + sum by (job, model, version) (rate(opserve_model_request_seconds_count[5m]))
          ) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.model }} get a 5xx."
      - alert: OpserveModelQueueing
        expr: |
          histogram_quantile(0.99,
            sum by (job, model, version, le) (rate(opserve_model_queue_seconds_bucket[5m]))
          ) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.model }} wait a second for a worker."
      - alert: OpserveOverloaded
        expr: sum by (job) (rate(opserve_requests_total{status="429"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep being turned away with 429; add replicas.
      - alert: OpserveWorkersRestarting
        expr: sum by (job, instance, reason) (increase(opserve_worker_restarts_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps replacing workers: {{ $labels.reason }}."
