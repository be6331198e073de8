sources:
  a: {stream: A, subjects: a.>, lanes: {count: 1, token: 3}}
  b: {stream: B, subjects: b.>, lanes: {count: 8, tokn: 3}}
  c: {stream: C, subjects: c.>, lanes: {count: 8, token: 2}}
  d: {stream: D, subjects: d.*, lanes: {count: 8, token: 3}}
  e: {stream: E, subjects: [e.x.*, e.y.*.*], lanes: {count: 8, token: 3}}
  f: {stream: F, subjects: "*.*.*", lanes: {count: 8, token: 3}}
  g: {stream: G, subjects: [g.x.*, g.y.*], lanes: {count: 8, token: 3}}
  h: {stream: G, subjects: g.z.*}
  i: {stream: G, subjects: i.>}
events:
  x: {source: g, fields: {k: text}}
joins:
  j: {kind: equi, left: x, right: x, key: k, changes: {subject: g.out.j}}
  k: {kind: equi, left: x, right: x, key: k, changes: {subject: _pgjoin.0.g.x.k}}
