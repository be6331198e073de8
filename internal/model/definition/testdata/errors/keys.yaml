event: {}
joins:
  j: &j
    kind: one-to-many
    lfet: a
    how: left
    how: inner
    colour: red
    ttl: 1h
    partitions: many
    store_results: no
    match:
    filter: !paid
    select: [l.k]
    <<: *j
