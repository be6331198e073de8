events:
  order:    {id: order_id, fields: {order_id: text, total: numeric}}
  payment:  {id: payment_id, fields: {payment_id: text, order_id: text}}
  shipment: {fields: {order_id: text}}

joins:
  paid:
    kind: equi
    left: order
    right: payment
    key: order_id
    select: {order_id: l.order_id, total: l.total}
    ttl: {state: 30d}
  unshipped:
    kind: equi
    how: anti
    left: {join: paid}
    right: shipment
    key: order_id
    emit: 48h
    ttl: {state: 30d}
