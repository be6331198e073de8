events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  bare: {kind: custom}
  lost: {kind: custom, sql: lost.sql, events: [a, a], key: k, select: {k: l.k}}
  both: {kind: custom, sql: lost.sql, events: a, left: b, key: k}
