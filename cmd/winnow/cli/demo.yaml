name: demo
features:
  attributes:
    - {name: author, type: label}
    - {name: title, type: label}
  counters:
    - {name: likes_7d, actions: [like], window: 7d}
pipeline:
  - stage: similar
  - {stage: trending, limit: 50}
  - {stage: newest, limit: 20}
  - {stage: popular, limit: 50}
  - stage: drop_seen
  - {stage: fetch, features: [events_1d, likes_7d, author, title]}
  - stage: weighted_sum
    terms:
      - {column: source.similar, weight: 2, missing: 0}
      - {column: events_1d, weight: 0.1, log: true}
      - {column: likes_7d, weight: 0.2, log: true}
  - stage: arrange
    rules:
      - {rule: space, column: author, window: 5}
      - {rule: quota, source: newest, min: 0.2}
  - stage: mark_sent
