events:
  order: {id: n, fields: {n: bigint, size: bigint}}
  payment: {fields: {n: bigint}}
joins:
  paid:
    kind: one_to_many
    left: order
    right: payment
    key: [n]
    partitions: 2
    select: {n: l.n}
