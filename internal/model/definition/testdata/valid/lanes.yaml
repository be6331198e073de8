sources:
  default: {lanes: {count: 2, token: 3}}
events:
  a: {fields: {k: text}}
joins:
  j: {kind: equi, left: a, right: a, key: k}
