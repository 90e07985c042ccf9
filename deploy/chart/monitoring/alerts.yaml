# Every web replica reports the same values, so each rule takes the max or min of them, never their sum.
groups:
  - name: queuesight
    rules:
      - alert: QueuesightDown
        expr: absent(up{job="queuesight"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of Queuesight can be scraped. Check its pods, its database and the metrics token.
      - alert: QueuesightClusterUnreadable
        expr: max by (cluster) (queuesight_poll_ok) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Queuesight cannot read {{ $labels.cluster }}. Its Health page has the error.
      - alert: QueuesightDataStale
        expr: >-
          min by (cluster) (queuesight_poll_age_seconds) > 900
          unless max by (cluster) (queuesight_poll_ok) == 0
          unless on () max(queuesight_workers_short) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nothing is polling {{ $labels.cluster }}. Check the workers, beat and Redis.
      - alert: QueuesightBackgroundWorkStopped
        expr: max by (work) (queuesight_background_worker_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No worker does Queuesight's {{ $labels.work }}. Its Health page says what to start.
      - alert: QueuesightWorkersShort
        expr: max(queuesight_workers_needed) and max(queuesight_workers_short) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Polls are late for want of workers. Run about {{ $value }} worker processes, or poll less often.
      - alert: QueuesightPollsFailing
        expr: >-
          max by (cluster) (increase(queuesight_poll_errors_total[30m])) > 10
          and max by (cluster) (changes(queuesight_poll_ok[30m])) > 4
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Polls of {{ $labels.cluster }} fail on and off. The log has the errors.
      - alert: QueuesightSourcesFailing
        expr: max by (cluster) (queuesight_unacknowledged_failing_sources) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some kinds in {{ $labels.cluster }} cannot be read ({{ $value }}). Its Health page names them.
      - alert: QueuesightChannelsFailing
        expr: max(queuesight_failing_channels) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some notification channels refuse what is sent ({{ $value }}).

  - name: queuesight-queues
    rules:
      - alert: QueuesightCriticalFinding
        expr: max by (cluster, code) (queuesight_unacknowledged_findings{severity="critical"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The cluster {{ $labels.cluster }} has the critical finding {{ $labels.code }}.
      - alert: QueuesightObjectsStranded
        expr: max by (cluster) (queuesight_unacknowledged_stranded_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects in {{ $labels.cluster }} are held and will never start ({{ $value }}). See its Coverage page.
      - alert: QueuesightObjectsLeaking
        expr: max by (cluster) (queuesight_unacknowledged_leaking_objects) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Objects in {{ $labels.cluster }} run without admission ({{ $value }}). See its Coverage page.
      - alert: QueuesightJobsNeedAdmin
        expr: >-
          sum by (cluster, cause) (
            max by (cluster, queue, cause, manager) (queuesight_unacknowledged_waiting_jobs{action="admin"})
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ $labels.cluster }} wait for an admin to mend {{ $labels.cause }} ({{ $value }}).
      - alert: QueuesightLongWait
        expr: max by (cluster, queue) (queuesight_unacknowledged_oldest_wait_seconds{queue!=""}) > 24 * 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A job in {{ $labels.cluster }}/{{ $labels.queue }} has waited for over a day.
