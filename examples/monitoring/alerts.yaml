# Prometheus alert rules for pgjoin workers. The thresholds are starting points: fit them to your traffic.
groups:
  - name: pgjoin
    rules:
      - alert: PgjoinNoWorker
        expr: absent(pgjoin_ledger_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No pgjoin worker is running and connected to Postgres.

      - alert: PgjoinDatabaseUnreadable
        expr: pgjoin_ledger_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its metrics from Postgres."

      - alert: PgjoinBehind
        expr: max by (join) (pgjoin_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.join }} is {{ $value | humanizeDuration }} behind its stream."

      - alert: PgjoinLaneFailing
        expr: sum by (join, lane) (increase(pgjoin_lane_errors_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Lane {{ $labels.lane }} of {{ $labels.join }} keeps failing."
          description: pgjoin status shows the error.

      - alert: PgjoinMessagesLost
        # A worker that finds this as it starts shows it on its first scrape, so there is no increase.
        expr: |
          sum by (join) (increase(pgjoin_messages_lost_total[15m])) > 0
            or sum by (join) (pgjoin_messages_lost_total unless pgjoin_messages_lost_total offset 15m) > 0
        labels: {severity: critical}
        annotations:
          summary: "The stream discarded messages before {{ $labels.join }} read them."
          description: Raise the stream's limits, and publish the messages again.

      - alert: PgjoinStreamReset
        # A worker that finds this as it starts shows it on its first scrape, so there is no increase.
        expr: |
          sum by (join) (increase(pgjoin_stream_resets_total[15m])) > 0
            or sum by (join) (pgjoin_stream_resets_total unless pgjoin_stream_resets_total offset 15m) > 0
        labels: {severity: critical}
        annotations:
          summary: "The stream of {{ $labels.join }} was re-created or rewound."

      - alert: PgjoinRejecting
        expr: |
          sum by (join) (max by (join, reason) (rate(pgjoin_dead_letters_total{reason!="expired"}[10m])))
            > 0.01 * max by (join) (rate(pgjoin_ledger_read_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.join }} rejects over 1% of its messages."
          description: pgjoin dead-letters ls groups them by cause.

      - alert: PgjoinPendingGrowing
        expr: max by (join) (pgjoin_pending_rows) > 1000 + 2 * max by (join) (pgjoin_pending_rows offset 1h)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The pending rows of {{ $labels.join }} have doubled in an hour."
          description: One side's producer may have stopped.

      - alert: PgjoinEventsAfterExpiry
        expr: max by (join) (increase(pgjoin_after_expiry_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.join }} come after the rows that they should meet have expired."
          description: pgjoin status names the last key. A longer ttl.state keeps the rows.

      - alert: PgjoinIntoFailing
        expr: max by (join, table) (pgjoin_into_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} is not equal to the results of {{ $labels.join }}."
          description: pgjoin status --check says which rows, and why.

      - alert: PgjoinFeedFailing
        expr: max by (join) (pgjoin_feed_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.join }} cannot publish its changes."
          description: pgjoin status shows the error.

      - alert: PgjoinFeedBehind
        expr: max by (join) (pgjoin_feed_backlog) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.join }} has {{ $value | humanize }} changes to publish."

      - alert: PgjoinSweepFailing
        expr: sum by (join) (increase(pgjoin_sweep_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Expired rows of {{ $labels.join }} are not being freed."
          description: The worker's log has the cause.
