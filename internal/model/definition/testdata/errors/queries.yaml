events:
  a: {id: k, fields: {k: text, n: bigint}}
joins:
  with_kind: {query: select k from a, kind: equi, left: a}
  with_key: {query: select k from a, key: [k]}
  pending: {query: select k from a, ttl: {pending: 1h}}
  results: {query: select k from a, ttl: {results: 1h}}
  no_file: {query: {file: missing.sql}}
  no_input: {query: select 1 as one}
  unknown: {query: "select k from aa"}
  folded:
    query: >
      select k,
        m from a
  top: {query: select k from a order by n limit 3, changes: true}
  best: {query: select k from a order by n limit 3}
  of_best: {query: select k from best}
  first: {query: select k from second}
  second: {query: select k from first}
  commented:
    query: >
      select k from a -- only the large ones
      where n > 100
