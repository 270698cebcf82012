experiments:
  - name: repeats
    force: {tester: allowed}
    arms:
      - {name: control}
      - {name: allowed, params: {sent.max_age: 0s}}
