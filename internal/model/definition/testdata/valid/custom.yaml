events:
  a: {fields: {k: text}}
  b: {fields: {a_k: text}}
joins:
  j: {kind: custom, sql: custom.sql, events: [a, {event: b, key: a_k}], key: k, partitions: 2}
