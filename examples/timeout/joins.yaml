# Orders that are two days old and have no payment. now() is stream time, so an order appears when its moment comes,
# on a silent stream too, and leaves if it is paid after all. The feed has a row for each of those changes.
events:
  orders:   {id: order_id, fields: {order_id: text, placed_at: timestamptz}}
  payments: {id: [order_id, payment_id], fields: {payment_id: text, order_id: text}}

joins:
  overdue:
    query: |
      select order_id, placed_at
      from orders o
      where placed_at < now() - interval '2 days'
        and not exists (select from payments p where p.order_id = o.order_id)
    changes: true
