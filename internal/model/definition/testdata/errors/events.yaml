events:
  a:
    id: [kk, doc, k, k]
    version: flag
    time: k
    fields: {k: text, doc: jsonb, flag: boolean, n: int, _op: text}
  b:
    fields:
      x: {type: text, format: epoch_s}
      y: {type: date, format: YYYY-MM-DD, timezone: Mars/Olympus}
      z: {from: []}
  c: {source: other}
  has space: {version: k, fields: {k: text}}
joins:
  j: {kind: one_to_many, left: a, right: has space, key: k}
  k: {kind: equi, left: has space, right: has space, key: k}
