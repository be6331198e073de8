events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  missing: {kind: equi, left: a, right: b}
  unknown: {kind: equi, left: tick, right: {key: k}, key: k}
  types: {kind: equi, left: a, right: {event: b, key: n}, key: k}
  lengths: {kind: equi, left: a, right: {event: b, key: [k, n]}, key: k}
  document: {kind: equi, left: a, right: b, key: doc}
  single: {kind: equi, left: a, right: b, key: [], partitions: 4}
  many: {kind: equi, left: a, right: b, key: k, partitions: 1025}
  timed: {kind: equi, left: {event: a, time: t, lifetime: {length: 1s}}, right: b, key: k}
