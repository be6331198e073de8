events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  up: {kind: equi, left: a, right: b, key: k, aggregates: {all: {values: {n: {count: "*"}}}}}
  ping: {kind: equi, left: pong, right: b, key: k}
  pong: {kind: equi, left: ping, right: b, key: k}
  unkeyed: {kind: equi, left: {join: up, aggregate: all}, right: {join: upp}, key: k}
  ordered: {kind: once, left: up, right: b, key: k, cutoff: 1m}
  unrevised: {kind: asof, left: up, right: b, key: k, revise: false}
  untimed: {kind: asof, left: up, right: b, key: k}
  types: {kind: equi, left: {join: up, key: n}, right: b, key: k}
