# Example Prometheus rules for scorers scraped as job "fraudstream". Fit the numbers to your traffic.
groups:
  - name: fraudstream
    rules:
      - alert: ScorerDown
        expr: up{job="fraudstream"} == 0 or absent(up{job="fraudstream"})
        for: 1m
        labels: {severity: page}
        annotations: {summary: "A scorer does not answer."}
      - alert: ScorerStuck
        expr: fraudstream_healthy == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "A scorer makes no progress. Its log says why."}
      - alert: ScorersFallingBehind
        expr: sum by (job) (fraudstream_lag) > 10000 and sum by (job) (deriv(fraudstream_lag[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The lag is growing. Add workers."}
      - alert: SlowVerdicts
        expr: histogram_quantile(0.99, sum by (job, le) (rate(fraudstream_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "One transaction in a hundred waits over a second."}
      - alert: FeedDoesNotMatch
        expr: fraudstream_feed_problem{check!~"absent-field|unknown-entity|alert-rate|rule-share"} == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The feed fails the check '{{ $labels.check }}'. The scorer's log says why."}
      - alert: FieldMissing
        expr: fraudstream_feed_problem{check="absent-field"} == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The field {{ $labels.field }} was usually filled in training, and is now missing."}
      - alert: EntityNotInHistory
        expr: fraudstream_feed_problem{check="unknown-entity"} == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Nearly every value of {{ $labels.field }} is new, so the model has no history for it."}
      - alert: AlertRateTooHigh
        expr: fraudstream_feed_problem{check="alert-rate"} == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The model alerts over ten times as often as expected. The scorer's log names the likely field."}
      - alert: RuleMatchesTooMuch
        expr: fraudstream_feed_problem{check="rule-share"} == 1
        labels: {severity: page}
        annotations: {summary: "A rule matches much of the feed: an attack, or a wrong rule. The scorer's log names it."}
      - alert: RulesRefused
        expr: fraudstream_rules_refused == 1
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "The rules file was refused. Fix it before the score command is started again."}
      - alert: ManyDeadLetters
        expr: rate(fraudstream_dead_letters_total[5m]) > 0.01 * rate(fraudstream_transactions_total[5m])
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Over 1% of messages are refused. Run fraudstream dead-letters list."}
      - alert: AlertStorm
        expr: rate(fraudstream_alerts_total[5m]) > 0.05 * rate(fraudstream_transactions_total[5m])
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 5% of transactions alert: an attack, or a broken feed."}
      - alert: ModelRefused
        expr: fraudstream_model_refused == 1
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "The model file was refused. Fix it before the score command is started again."}
      - alert: Drift
        expr: fraudstream_drift > 0.5 or fraudstream_score_drift > 0.25
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Traffic no longer looks like what the model learnt from."}
