events:
  a: {time: t, fields: {k: text, t: date}}
  b: {fields: {k: text, n: numeric}}
joins:
  last: {kind: asof, left: {join: first, time: t}, right: a, key: k, tolerance: 2d, select: {k: l.k}}
  middle: {kind: equi, left: first, right: {join: first, aggregate: totals}, key: k, select: {k: l.k}}
  first:
    kind: equi
    left: a
    right: b
    key: k
    select: {k: "coalesce(r.k, l.k)", t: l.t, twice: r.n * 2}
    aggregates:
      totals: {group_by: {k: r.k}, values: {rows: {count: "*"}, total: {sum: r.n, where: r.n > 0}}}
