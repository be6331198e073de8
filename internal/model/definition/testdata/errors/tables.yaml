events:
  no_id: {table: customers, fields: {id: bigint}}
  bad_name: {table: a.b.c, id: id, fields: {id: bigint}}
  for_messages: {table: t, id: id, version: id, id_scope: key, fields: {id: bigint, at: {type: date, format: "%Y"}}}
  bad_bucket: {bucket: a.b, id: id, source: default, fields: {id: {type: text, from: sku}}}
  no_primary_key: {id_scope: stream, fields: {k: bigint}}
  rows: {table: t, id: id, fields: {id: bigint, k: bigint}}
  entries: {bucket: b, id: k, fields: {k: bigint}}
joins:
  one: {kind: one_to_many, left: rows, right: entries, key: k}
  ordered: {kind: latest, left: rows, right: entries, key: k}
  own: {kind: custom, sql: testdata/valid/custom.sql, events: [rows, entries], key: k}
  undeclared: {query: table public.customers}
