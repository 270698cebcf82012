# The built-in config. It serves any data, and docs/guides/built-in.md explains it.
name: default

features:
  # How many users each item has had, from the shortest memory to the longest.
  counters:
    - {name: users_3m, half_life: 3m, once_per_user: true, ranked: true}
    - {name: users_45m, half_life: 45m, once_per_user: true, ranked: true}
    - {name: users_12h, half_life: 12h, once_per_user: true, ranked: true}
    - {name: users_8d, half_life: 8d, once_per_user: true, ranked: true}
    - {name: users_128d, half_life: 128d, once_per_user: true, ranked: true}
    - {name: users_all, once_per_user: true, ranked: true}

pipeline:
  - {stage: similar, users: users_all}
  - stage: trending
    counters: [users_3m, users_45m, users_12h, users_8d, users_128d, users_all]
    fallback: [events_1d, events_7d, events_all]
  - {stage: newest, limit: 50}
  - {stage: popular, counter: events_all, limit: 50}
  - stage: drop_seen
  - stage: trend
    counters: [users_3m, users_45m, users_12h, users_8d, users_128d, users_all]
    fallback: [events_1d, events_7d, events_all]
  # Where items go stale, the user's taste only chooses among those that are trending.
  # Where they last, it can bring back any item.
  - {stage: compute, into: affinity, expr: 'default(source.similar, 0) * (trend + 5 * lasting * lasting)'}
  - {stage: compute, into: freshness, expr: '1 / log(3 + max(now - source.newest, 0))'}
  - {stage: fetch, features: [events_1d, events_7d, events_all]}
  - stage: weighted_sum
    terms:
      - {column: trend, weight: 1}
      - {column: affinity, weight: 1}
      - {column: freshness, weight: 0.001, missing: 0} # orders the items that have no users yet
      # These are off, and are here for params and experiments to turn on.
      - {column: source.similar, weight: 0, missing: 0}
      - {column: events_1d, weight: 0, log: true}
      - {column: events_7d, weight: 0, log: true}
      - {column: events_all, weight: 0, log: true}
  - stage: top
  - stage: mark_sent
