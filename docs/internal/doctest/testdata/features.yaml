# What the manual's examples take to be declared.
features:
  attributes:
    - {name: genre, type: label}
    - {name: language, type: label}
    - {name: published, type: int}
  families:
    - name: content
      features:
        - {name: embedding, type: vector, dimension: 2}
    - name: taste
      kind: entity
      features:
        - {name: spend, type: float}
        - {name: tier, type: label}
        - {name: last_items, type: list}
        - {name: profile, type: vector, dimension: 2}
        - {name: embedding, type: vector, dimension: 2}
