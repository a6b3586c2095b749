# Example Prometheus rules, for a scrape job named feedwatch.
groups:
  - name: feedwatch
    rules:
      - alert: FeedwatchHasNoLeader
        expr: absent(feedwatch_leader == 1)
        for: 3m
        labels: { severity: page }
        annotations: { summary: No robot is watching the feeds. }
      - alert: FeedwatchIsNotPolling
        expr: sum(rate(feedwatch_polls_total[10m])) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: The robot is up but polls nothing. }
      - alert: FeedwatchPollsAreLate
        expr: histogram_quantile(0.99, sum by (le) (rate(feedwatch_poll_lateness_seconds_bucket{feeds="prompt"}[10m]))) > 5
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: The robot cannot keep up with its feeds. }
      - alert: FeedwatchOutboxIsStuck
        expr: min_over_time(feedwatch_outbox_depth[30m]) > 0
        labels: { severity: ticket }
        annotations: { summary: Reports have been waiting for half an hour. }
      - alert: ManyRidersHaveNoRealtime
        expr: max by (agency) (feedwatch_riders_affected{blame="agency"}) > 50000
        for: 10m
        labels: { severity: page }
        annotations: { summary: "{{ $value }} riders of {{ $labels.agency }} have no realtime." }
