events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  mixed: {kind: asof, left: a, right: ticks, key: k}
  timeless: {kind: equi, left: a, right: timeless, key: k, cutoff: 1m}
  window: {kind: interval, left: a, right: b, key: k}
  reversed: {kind: interval, left: a, right: b, key: k, between: [1m, 0]}
  wide: {kind: interval, left: a, right: b, key: k, between: [0, 31d]}
  far: {kind: asof, left: a, right: b, key: k, tolerance: 2h, ttl: {state: 1h}}
  bare: {kind: equi, left: a, right: b, key: k, cutoff: 5, delay: -1s}
  numbers: {kind: equi, left: ticks, right: ticks, key: k, cutoff: 5s, max_ahead: 1h}
  clockless: {kind: equi, left: a, right: b, key: k, quiet_after: 1m}
  spans: {kind: overlap, key: k, left: {event: a, lifetime: {length: 0}}, right: {event: b, lifetime: {until: n}}}
  long: {kind: overlap, key: k, left: {event: a, lifetime: {length: 5w}}, right: {event: b, lifetime: {shift: 1s, until: next}}}
