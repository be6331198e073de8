sources:
  default: {envelope: debezium}
events:
  a: {fields: {k: text}}
joins:
  j: {kind: custom, sql: testdata/valid/custom.sql, events: a, key: k}
