events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  foreign: {kind: equi, left: a, right: b, key: k, tolerance: 1s}
  outer: {kind: asof, left: a, right: b, key: k, how: full, store_results: false}
  inner: {kind: equi, left: a, right: b, key: k, emit: 1m}
  final: {kind: equi, left: a, right: b, key: k, how: left, emit: final, keep_results: false}
  waits: {kind: latest, left: a, right: b, key: k, how: left, emit: 1m}
  unrevised: {kind: asof, left: a, right: b, key: k, how: left, revise: false, emit: 1m}
  word: {kind: equi, left: a, right: b, key: k, how: left, emit: late}
  ttls: {kind: equi, left: a, right: b, key: k, ttl: {pending: 0, state: 30, results: 1M}}
