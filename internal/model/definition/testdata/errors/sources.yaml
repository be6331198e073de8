sources:
  one: {stream: a.b, subjects: [a..b, a.>.b, a*, a b, x.>, x.y]}
  two: {stream: B, subjects: b.*, lanes: [b.x, b.*, b.y.>], type_from: {token: 2, header: T}}
  three: {envelope: avro, type_from: {token: 0}}
events:
  a: {fields: {k: text}}
  b: {source: too, fields: {k: text}}
joins:
  j: {kind: equi, left: a, right: b, key: k, changes: {subject: b.out}}
  k: {kind: equi, left: a, right: b, key: k, changes: {subject: out.*}}
