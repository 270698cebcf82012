name: shortvideo
data: data # the ledger; only the one process that counts events has it
server: {admin: "localhost:9100"}
scylla: {hosts: ["${SCYLLA}"], keyspace: shortvideo, replication: 1}
kafka: {brokers: ["${KAFKA}"], topic: shortvideo.events, consume: true}

features:
  counters:
    - {name: views_7d, actions: [view], window: 7d}
    - {name: likes_7d, actions: [like], window: 7d}
  attributes:
    - {name: title, type: label}
    - {name: creator, type: label}
    - {name: original, type: label}
    - {name: audience, type: label}
    - {name: language, type: label}
  lists:
    - {by: creator, of: [newest]}
    - {by: language, of: [events_1d, events_all]}

feeds:
  # The stages of these are in Go.
  home: {fields: [title, creator]}
  following: {fields: [title, creator]}
  language: {fields: [language]}
  sponsored: {fields: [creator]}
  related: {fields: [title, creator]}
  endless: {params: {seen.repeat_oldest: true}}
  # This one orders the caller's own candidates, such as search results, and hides none.
  rerank:
    pipeline: [given, {stage: fetch, features: [views_7d, likes_7d]}, quality, top]
