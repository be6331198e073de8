events:
  a: {id: k, fields: {k: text, n: bigint}}
  b: {id: k, fields: {k: text, m: bigint}}
joins:
  misspelt: {kind: equi, left: a, right: b, key: k, indexes: [[kk]], into: {table: public.one, key: [k]}}
  ambiguous: {kind: equi, left: a, right: b, key: k, indexes: [k, n]}
  bare: {kind: equi, left: a, right: b, key: k, into: public.two}
  shared: {kind: equi, left: a, right: b, key: k, into: {table: public.one, key: [k, k]}}
  private: {kind: equi, left: a, right: b, key: k, into: {table: pgjoin.three, key: k}}
  unstored:
    kind: equi
    left: a
    right: b
    key: k
    store_results: false
    indexes: [[k]]
    aggregates:
      spread: {group_by: {n: l.n}, values: {total: {sum: r.m}}, indexes: [[total]], into: {table: public.four, key: [total]}}
  on_read: {query: "select k, n from a order by n limit 3", indexes: [[k]]}
