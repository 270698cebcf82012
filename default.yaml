name: default
pipeline:
  - stage: similar
  - {stage: trending, counter: events_1d}
  - {stage: newest, limit: 50}
  - {stage: popular, counter: events_all}
  - stage: drop_seen
  - {stage: fetch, features: [events_1d, events_7d, events_all]}
  - stage: weighted_sum
    terms:
      - {column: source.similar, weight: 3, missing: 0}
      - {column: events_1d, weight: 0.2, log: true}
      - {column: events_7d, weight: 0.1, log: true}
      - {column: events_all, weight: 0.5, log: true}
  - stage: top
  - stage: mark_sent
