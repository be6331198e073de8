events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  public: {kind: equi, left: a, right: b, key: k}
  pg_x: {kind: equi, left: a, right: b, key: k}
  a-b: {kind: equi, left: a, right: b, key: k}
  _j: {kind: equi, left: a, right: b, key: k}
  jjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjj: {kind: equi, left: a, right: b, key: k}
  long: {kind: equi, left: a, right: b, key: k, select: {éééééééééééééééééééééééééééééééé: l.k}}
  view: {kind: equi, left: a, right: b, key: k, aggregates: {pending: {group_by: {n: l.n}, values: {n: {sum: r.n}}}}}
