sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, time: at, version: at, fields: {order_id: text, customer: text, address: text, at: bigint}}
  payment: {id: payment_id, time: at, fields: {payment_id: text, order_id: text, amount: bigint, at: bigint}}
  login: {id: login_id, time: at, fields: {login_id: text, customer: text, at: bigint}}
joins:
  paid:
    kind: one_to_many
    how: left
    left: order
    right: payment
    key: order_id
    partitions: 2
    changes: true
    select: {order_id: l.order_id, address: l.address, amount: r.amount}
    aggregates:
      orders:
        group_by: {order_id: l.order_id, address: l.address}
        values: {total: {sum: r.amount}}
        into: {table: public.orders, key: [order_id]}
      customers: {group_by: {buyer: l.customer}, values: {largest: {max: r.amount}}}
      overall: {values: {total: {sum: r.amount}, largest: {max: r.amount}}}
  seen: {kind: asof, how: left, left: order, right: login, key: customer, partitions: 2, changes: true, select: {address: l.address, login: r.login_id}}
  labels:
    {kind: equi, left: {join: paid}, right: {join: paid, aggregate: orders}, key: order_id, partitions: 3, changes: true,
     select: {label: upper(l.address), total: r.total}}
  spending:
    partitions: 2
    changes: true
    into: {table: public.spending, key: [address]}
    query: select address, sum(amount) as total from "order" join payment using (order_id) group by 1
  ranking: {key: [], changes: true, query: "select address, total from spending.results order by total desc, address limit 3"}
