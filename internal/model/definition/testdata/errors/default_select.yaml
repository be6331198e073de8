events:
  reading: {fields: {k: text, xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx: text}}
joins:
  j: {kind: equi, left: reading, right: reading, key: k}
