events: {intrigued: [wave], ignored: [skip], similar: {actions: [none]}}
features:
  attributes: [{name: genres, type: list}]
  counters:
    - {name: likes_1d, actions: [like], window: 1d, ranked: true}
    - {name: rating_7d, aggregate: mean, window: 7d}
    - {name: events_1d, entity: user, window: 1d}
    - {name: worst_30d, entity: user, aggregate: min, window: 30d}
    - {name: best_7d, entity: user, aggregate: max, window: 7d}
    - {name: stars_30d, entity: genres, aggregate: sum, window: 30d}
    - {name: events, entity: genres}
    - {name: loves, entity: user+genres, min_value: 5}
    - {name: hates_7d, entity: user+item, actions: [hate], window: 7d}
