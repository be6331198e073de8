# The events of the jobs in kinds.go, each of which adds its join.
events:
  order:
    id: [order_id]
    time: placed_at
    fields: {order_id: text, customer_id: text, amount: numeric, placed_at: timestamptz}
  payment:
    id: [payment_id]
    time: paid_at
    fields: {payment_id: text, order_id: text, customer_id: text, amount: numeric, paid_at: timestamptz}
