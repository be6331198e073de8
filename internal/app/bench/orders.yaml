events:
  order:
    id: [order_id]
    fields: {order_id: text, customer_id: text, amount: numeric, placed_at: timestamptz}
  payment:
    id: [payment_id]
    fields: {payment_id: text, order_id: text, amount: numeric, paid_at: timestamptz}

joins:
  bench:
    kind: one_to_many
    how: left
    left: order
    right: payment
    key: [order_id]
    store_results: false
    aggregates:
      order_totals:
        group_by: {order_id: l.order_id}
        values: {paid: {sum: r.amount}, payments: {count: r.payment_id}}
