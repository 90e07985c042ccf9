# promtool test rules alerts_test.yaml
# Each rule is tried just before it should fire, and then beside a healthy cluster, west.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one replica is enough
    interval: 1m
    input_series:
      - {series: 'up{job="queuesight", pod="a"}', values: 0x40}
      - {series: 'up{job="queuesight", pod="b"}', values: 1x19 0x20}
    alert_rule_test:
      - {alertname: QueuesightDown, eval_time: 29m}
      - alertname: QueuesightDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of Queuesight can be scraped. Check its pods, its database and the metrics token.

  - name: a cluster that is down raises one alert, not three
    interval: 1m
    input_series:
      - {series: 'queuesight_poll_ok{cluster="east", pod="a"}', values: 0x60}
      - {series: 'queuesight_poll_ok{cluster="east", pod="b"}', values: 0x60}
      - {series: 'queuesight_poll_age_seconds{cluster="east", pod="a"}', values: 0+60x60}
      - {series: 'queuesight_poll_errors_total{cluster="east", pod="a"}', values: 0+4x60}
      - {series: 'queuesight_poll_ok{cluster="west", pod="a"}', values: 1x60}
    alert_rule_test:
      - {alertname: QueuesightClusterUnreadable, eval_time: 9m}
      - alertname: QueuesightClusterUnreadable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: Queuesight cannot read east. Its Health page has the error.}
      - {alertname: QueuesightDataStale, eval_time: 60m}
      - {alertname: QueuesightPollsFailing, eval_time: 60m}

  - name: one queue has no worker
    interval: 1m
    input_series:
      - {series: 'queuesight_background_worker_up{work="chores"}', values: 0x30}
      - {series: 'queuesight_background_worker_up{work="runs"}', values: 1x30}
    alert_rule_test:
      - {alertname: QueuesightBackgroundWorkStopped, eval_time: 14m}
      - alertname: QueuesightBackgroundWorkStopped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, work: chores}
            exp_annotations: {summary: No worker does Queuesight's chores. Its Health page says what to start.}

  - name: the workers stop, so no poll fails
    interval: 1m
    input_series:
      - {series: 'queuesight_poll_ok{cluster="east"}', values: 1x30}
      - {series: 'queuesight_poll_age_seconds{cluster="east"}', values: 0+60x30}
      - {series: 'queuesight_poll_ok{cluster="west"}', values: 1x30}
      - {series: 'queuesight_poll_age_seconds{cluster="west"}', values: 12x30}
    alert_rule_test:
      - {alertname: QueuesightDataStale, eval_time: 20m}
      - alertname: QueuesightDataStale
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: "Nothing is polling east. Check the workers, beat and Redis."}

  - name: too few workers raise their own alert, and the one for stale data only once they stop
    interval: 1m
    input_series:
      - {series: 'queuesight_workers_short{pod="a"}', values: 0x9 1x29 0x20}
      - {series: 'queuesight_workers_short{pod="b"}', values: 0x9 1x29 0x20}
      - {series: 'queuesight_workers_needed{pod="a"}', values: 3x60}
      - {series: 'queuesight_workers_needed{pod="b"}', values: 3x60}
      - {series: 'queuesight_poll_ok{cluster="east"}', values: 1x60}
      - {series: 'queuesight_poll_age_seconds{cluster="east"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: QueuesightWorkersShort, eval_time: 24m}
      - alertname: QueuesightWorkersShort
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Polls are late for want of workers. Run about 3 worker processes, or poll less often.
      - {alertname: QueuesightDataStale, eval_time: 39m}
      - {alertname: QueuesightWorkersShort, eval_time: 40m}
      - alertname: QueuesightDataStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: "Nothing is polling east. Check the workers, beat and Redis."}

  - name: polls that fail on and off
    interval: 2m
    input_series:
      - {series: 'queuesight_poll_ok{cluster="east"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'queuesight_poll_errors_total{cluster="east"}', values: 0+4x15}
      - {series: 'queuesight_poll_ok{cluster="west"}', values: 1 0 1x13}
      - {series: 'queuesight_poll_errors_total{cluster="west"}', values: 0 1x14}
    alert_rule_test:
      - {alertname: QueuesightClusterUnreadable, eval_time: 30m}
      - {alertname: QueuesightPollsFailing, eval_time: 24m}
      - alertname: QueuesightPollsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: info, cluster: east}
            exp_annotations: {summary: Polls of east fail on and off. The log has the errors.}

  - name: counts are not doubled by a second replica
    interval: 1m
    input_series:
      - {series: 'queuesight_unacknowledged_failing_sources{cluster="east", pod="a"}', values: 2x30}
      - {series: 'queuesight_unacknowledged_failing_sources{cluster="east", pod="b"}', values: 2x30}
      - {series: 'queuesight_unacknowledged_failing_sources{cluster="west", pod="a"}', values: 0x30}
      - {series: 'queuesight_failing_channels{pod="a"}', values: 1x30}
      - {series: 'queuesight_failing_channels{pod="b"}', values: 1x30}
      - {series: 'queuesight_unacknowledged_stranded_objects{cluster="east", pod="a"}', values: 3x30}
      - {series: 'queuesight_unacknowledged_stranded_objects{cluster="east", pod="b"}', values: 3x30}
      - {series: 'queuesight_unacknowledged_stranded_objects{cluster="west", pod="a"}', values: 0x30}
      - {series: 'queuesight_unacknowledged_leaking_objects{cluster="east", pod="a"}', values: 4x30}
      - {series: 'queuesight_unacknowledged_leaking_objects{cluster="east", pod="b"}', values: 4x30}
      - {series: 'queuesight_unacknowledged_leaking_objects{cluster="west", pod="a"}', values: 0x30}
    alert_rule_test:
      - {alertname: QueuesightObjectsStranded, eval_time: 14m}
      - alertname: QueuesightObjectsStranded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: Objects in east are held and will never start (3). See its Coverage page.}
      - {alertname: QueuesightSourcesFailing, eval_time: 29m}
      - alertname: QueuesightSourcesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: Some kinds in east cannot be read (2). Its Health page names them.}
      - {alertname: QueuesightChannelsFailing, eval_time: 29m}
      - alertname: QueuesightChannelsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Some notification channels refuse what is sent (1).}
      - {alertname: QueuesightObjectsLeaking, eval_time: 29m}
      - alertname: QueuesightObjectsLeaking
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: Objects in east run without admission (4). See its Coverage page.}

  - name: only a critical finding alerts, and only while it lasts
    interval: 1m
    input_series:
      - {series: 'queuesight_unacknowledged_findings{cluster="east", code="controller-down", severity="critical"}', values: 1x20 stale}
      - {series: 'queuesight_unacknowledged_findings{cluster="west", code="flavor-unused", severity="note"}', values: 1x30}
    alert_rule_test:
      - {alertname: QueuesightCriticalFinding, eval_time: 14m}
      - alertname: QueuesightCriticalFinding
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east, code: controller-down}
            exp_annotations: {summary: The cluster east has the critical finding controller-down.}
      - {alertname: QueuesightCriticalFinding, eval_time: 22m}

  - name: jobs that need an admin are added up over queues, but not over replicas
    interval: 1m
    input_series:
      - series: queuesight_unacknowledged_waiting_jobs{cluster="east", queue="a", cause="cluster-queue-stopped", action="admin", pod="a"}
        values: 2x30
      - series: queuesight_unacknowledged_waiting_jobs{cluster="east", queue="a", cause="cluster-queue-stopped", action="admin", pod="b"}
        values: 2x30
      - series: queuesight_unacknowledged_waiting_jobs{cluster="east", queue="b", cause="cluster-queue-stopped", action="admin", pod="a"}
        values: 5x30
      - series: queuesight_unacknowledged_waiting_jobs{cluster="west", queue="a", cause="quota-exhausted", action="wait", pod="a"}
        values: 90x30
    alert_rule_test:
      - {alertname: QueuesightJobsNeedAdmin, eval_time: 29m}
      - alertname: QueuesightJobsNeedAdmin
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, cause: cluster-queue-stopped}
            exp_annotations: {summary: Jobs in east wait for an admin to mend cluster-queue-stopped (7).}

  - name: a long wait in a queue that exists
    interval: 1m
    input_series:
      - {series: 'queuesight_unacknowledged_oldest_wait_seconds{cluster="east", queue="vision"}', values: 86400+60x20}
      - {series: 'queuesight_unacknowledged_oldest_wait_seconds{cluster="east"}', values: 900000+60x20}
      - {series: 'queuesight_unacknowledged_oldest_wait_seconds{cluster="west", queue="vision"}', values: 3600+60x20}
    alert_rule_test:
      - {alertname: QueuesightLongWait, eval_time: 15m}
      - alertname: QueuesightLongWait
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, cluster: east, queue: vision}
            exp_annotations: {summary: A job in east/vision has waited for over a day.}
