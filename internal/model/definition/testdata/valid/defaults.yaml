events:
  order: {version: v, fields: {id: text, end: date, v: bigint}}
  Payment: {id: pay, where: true, fields: {pay: uuid, id: text}}
joins:
  select: {kind: one_to_many, left: order, right: Payment, key: id}
