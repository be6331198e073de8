events:
  a: &event
    id: [k]
    fields: &fields {k: text, n: bigint}
  b:
    <<: *event
    fields: {first: text, <<: [*fields, {n: text, last: date}], k: text}
joins:
  j: &join {kind: equi, how: anti, left: a, right: b, key: [], ttl: {pending: 2 hours, state: forever}}
  k: {how: full, <<: *join, select: {one: 1, n: "l.n -- why"}, emit: 15m}
