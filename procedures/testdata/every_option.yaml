# Every kind, and each option with every kind whose SQL it changes.
events:
  a: {id: id, time: t, fields: {id: bigint, k: bigint, t: bigint, v: bigint}}
  b: {id: id, time: t, fields: {id: bigint, k: bigint, t: bigint, v: bigint}}
  # No id.
  c: {time: t, fields: {k: bigint, t: bigint, v: bigint}}
  d: {time: t, fields: {k: bigint, t: bigint, v: bigint}}
  # Versioned and filtered, with a second key and an end.
  e: &rich
    id: id
    version: version
    time: at
    fields: {id: text, k: text, k2: text, version: bigint, at: timestamptz, until: timestamptz, v: numeric}
    where: v > 0
  f: *rich
  day: {id: id, time: day, fields: {id: uuid, k: text, day: date, valid_from: text}}
  # Rows that are kept elsewhere, and rows that can move to another key.
  rows: {table: public.rows, id: id, fields: {id: bigint, k: bigint, v: bigint}}
  entries: {bucket: entries, id: id, fields: {id: text, k: bigint}}
  moving: {id: id, id_scope: stream, version: version, fields: {id: bigint, k: bigint, version: text}}

joins:
  equi: {kind: equi, left: a, right: b, key: k}
  equi_without_ids: {kind: equi, left: c, right: d, key: [], how: right}
  equi_full:
    kind: equi
    left: {event: e, where: l.v < 100}
    right: f
    key: [k, k2]
    how: full
    match: l.v < r.v
    filter: l.v IS DISTINCT FROM 7
    changes: {subject: changes.equi}
  equi_anti_after: {kind: equi, left: a, right: b, key: k, how: anti, emit: 15m, ttl: {pending: 1h}}
  equi_recent: {kind: equi, left: a, right: b, key: k, how: left, cutoff: 10, keep_results: false}
  equi_unstored:
    kind: equi
    left: a
    right: b
    key: k
    how: left
    store_results: false
    changes: true
    aggregates: {totals: {group_by: {k: l.k}, values: {total: {sum: r.v}}}}
  equi_self: {kind: equi, left: {event: e, key: k}, right: {event: e, key: k2}, how: left, cutoff: 1h}

  one_to_many: {kind: one_to_many, left: a, right: b, key: k}
  one_to_many_aggregates:
    kind: one_to_many
    left: a
    right: b
    key: k
    how: left
    changes: true
    ttl: {state: 90d, results: 1d}
    aggregates:
      by_key:
        group_by: {k: l.k}
        values: &values
          rows: {count: "*"}
          total: {sum: r.v, where: r.v > 0}
          mean: {avg: r.v}
          least: {min: r.v}
          most: {max: r.v}
      within_key: {group_by: {k: l.k, v: r.v}, values: {most: {max: r.t}}}
      across_keys: {group_by: {v: l.v}, values: *values}
      overall: {values: *values}
  one_to_many_unstored:
    kind: one_to_many
    left: c
    right: d
    key: k
    store_results: false
    aggregates: {totals: {group_by: {k: l.k}, values: {total: {sum: r.v}}}}
  one_to_many_delayed: {kind: one_to_many, left: e, right: f, key: k, how: full, delay: 1m, emit: 5m, match: l.v < r.v}
  one_to_many_recent: {kind: one_to_many, left: a, right: b, key: k, cutoff: 10, keep_results: false}
  one_to_many_self: {kind: one_to_many, left: {event: e, key: k}, right: {event: e, key: k2}}
  one_to_many_self_without_ids: {kind: one_to_many, left: c, right: c, key: k}

  interval: {kind: interval, left: a, right: b, key: k, between: [-5, 10]}
  interval_final: {kind: interval, left: e, right: f, key: k, between: [0, 30m], how: full, cutoff: 2h, emit: final, quiet_after: 1m}
  interval_delayed:
    kind: interval
    left: a
    right: b
    key: k
    between: [0, 10]
    how: left
    cutoff: 20
    delay: 5
    emit: 1m
    aggregates: {totals: {group_by: {k: l.k}, values: {total: {sum: r.v}}}}

  asof: {kind: asof, left: a, right: b, key: k}
  asof_forward: {kind: asof, left: e, right: f, key: k, direction: forward, tolerance: 1h, exact: false, how: left, cutoff: 1h, emit: final}
  asof_nearest: {kind: asof, left: a, right: b, key: k, direction: nearest, tolerance: 5, cutoff: 10, match: l.v < r.v}
  asof_backward: {kind: asof, left: e, right: f, key: k, how: anti, cutoff: 1h, delay: 1m, emit: final}
  asof_unrevised: {kind: asof, left: c, right: d, key: k, revise: false, how: left, cutoff: 10}

  latest: {kind: latest, left: a, right: b, key: k}
  latest_of_stream: {kind: latest, left: e, right: f, key: k, scope: stream, how: anti, cutoff: 1h, delay: 1m}
  latest_self: {kind: latest, left: a, right: a, key: k, match: l.v < r.v}

  once: {kind: once, left: a, right: b, key: k}
  once_matching: {kind: once, left: e, right: f, key: k, how: full, match: l.v < r.v, cutoff: 1h, emit: final}
  once_self: {kind: once, left: {event: c, where: l.v > 0}, right: {event: c, where: r.v < 0}, key: k, delay: 5}

  overlap: {kind: overlap, left: {event: a, lifetime: {length: 10, shift: -2}}, right: b, key: k}
  overlap_until:
    kind: overlap
    left: {event: e, lifetime: {until: until}}
    right: {event: f, lifetime: {until: until, shift: 1m}}
    key: k
    how: left
    cutoff: 1h
    emit: final
    changes: true
  overlap_until_next: {kind: overlap, left: {event: a, lifetime: {until: next}}, right: {event: b, lifetime: {until: next}}, key: k, how: anti, cutoff: 10, delay: 2}
  overlap_of_dates: {kind: overlap, left: {event: day, lifetime: {length: 7d}}, right: day, key: k, select: {since: valid_from}}

  chain: {kind: equi, left: {join: one_to_many_aggregates}, right: {join: one_to_many_aggregates, aggregate: by_key}, key: k, how: left}
  chain_in_time: {kind: asof, left: {join: equi_unstored, time: t}, right: b, key: k}
  chain_self: {kind: equi, left: {join: equi_unstored}, right: {join: equi_unstored}, key: k}

  table_and_bucket: {kind: equi, left: rows, right: entries, key: k, how: left}
  primary_key: {kind: one_to_many, left: moving, right: b, key: k}
  served: {kind: equi, how: left, left: a, right: b, key: k, emit: 1h, changes: true, select: {k: l.k, v: r.v}, indexes: [[v]]}

  custom: {kind: custom, sql: every_option.sql, events: [a, c], key: k}
  custom_with_feed: {kind: custom, sql: every_option_feed.sql, events: [e], key: k, changes: true}

  # Between them, these queries have every sort of node.
  query_joins:
    changes: true
    query: |
      select a.k, c.v, exists (select from b where b.k = a.id and b.v > a.v) as beaten
      from a left join c on c.k = a.id and c.t > a.t
      where to_timestamp(a.t) > now() - interval '1 day'
  query_groups:
    ttl: {state: 30d}
    query: select round(v) as size, avg(v), max(at), bool_or(k = k2) from e group by 1 union all select 0, 0, null, null order by 2 limit 3
  query_reruns:
    query: |
      select distinct on (u.k) u.k, next.t
      from equi_unstored u, lateral (select t from d where d.k = u.k and d.t > u.t order by t limit 2) next
      order by u.k, next.t
