# One row for each order, with what has been paid, refunded and shipped.
events:
  orders:    {id: order_id, fields: {order_id: text, total: numeric}}
  payments:  {id: payment_id, fields: {payment_id: text, order_id: text, amount: numeric}}
  refunds:   {id: refund_id, fields: {refund_id: text, payment_id: text, amount: numeric}}
  shipments: {fields: {order_id: text, shipped_on: date}}

joins:
  order_status:
    query: |
      select o.order_id, o.total, p.paid, r.refunded, s.shipped_on
      from orders o
      left join (select order_id, sum(amount) as paid from payments group by 1) p using (order_id)
      left join (select order_id, sum(refunds.amount) as refunded
                 from refunds join payments using (payment_id) group by 1) r using (order_id)
      left join (select order_id, max(shipped_on) as shipped_on from shipments group by 1) s using (order_id)
