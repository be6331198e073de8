events:
  a: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  b: {time: t, fields: {k: text, t: timestamptz, n: bigint, doc: jsonb}}
  ticks: {time: t, fields: {k: text, t: bigint}}
  timeless: {fields: {k: text}}
joins:
  j:
    kind: equi
    left: a
    right: b
    key: k
    match: l.n > 0; drop table t
    filter: l.n > 0) or (true
    select: {n: coalesce(l.n, r.n), ok: l.k}
    aggregates:
      g:
        values:
          star: {sum: "*"}
          two: {min: l.n, max: l.n}
          none: {where: true}
          call: sum(l.n)
          unique: {count: distinct l.n}
