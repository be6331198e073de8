# Where a text is «one|another», the first is replaced by the second in the middle of the log.
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, time: at, fields: {order_id: text, customer: text, price: bigint, at: bigint«|, note: text»}}
  payment: {id: payment_id, time: at, fields: {payment_id: text, order_id: text, amount: bigint, at: bigint}}
joins:
  # In place.
  column:
    {<<: &pair {left: order, right: payment, key: order_id, partitions: 2, changes: true}, kind: one_to_many, how: left,
     select: {order_id: l.order_id, «|note: l.note, rest: l.price - r.amount, »payment_id: r.payment_id},
     aggregates: {totals: {group_by: {customer: l.customer}, values: {largest: {max: r.amount}}}}}
  sooner: {<<: *pair, kind: equi, how: anti, emit: «1h|1ms», select: &order {order_id: l.order_id}}
  later: {<<: *pair, kind: equi, how: anti, emit: «1ms|1h», select: *order}
  cut: {<<: *pair, kind: interval, how: left, between: [0, 40], cutoff: «100|150», select: &ids {order_id: l.order_id, payment_id: r.payment_id}}
  delayed: {<<: *pair, kind: asof, how: left, delay: «200|20», select: *ids}
  unread: {partitions: 2, query: "select customer, sum(price) as total from \"order\" group by 1"}
  # From the stored rows.
  how: {<<: *pair, kind: one_to_many, how: «inner|full», select: *ids}
  match: {<<: *pair, kind: equi, how: left, match: r.amount «<|>» l.price, select: *ids}
  filter: {<<: *pair, kind: equi, filter: r.amount > «70|20», select: *ids,
           aggregates: {totals: {group_by: *order, values: {paid: {sum: r.amount}, least: {min: r.amount}}}}}
  window: {<<: *pair, kind: interval, how: left, between: [«0, 10|-20, 60»], select: *ids}
  nearest: {<<: *pair, kind: asof, how: left, tolerance: «5|50», select: *ids}
  span: {<<: *pair, kind: overlap, how: «inner|left», left: {event: order, lifetime: {length: «10|30»}},
         right: {event: payment, lifetime: {length: 5}}, select: *ids}
  text:
    partitions: 2
    changes: true
    query: |
      select «o.order_id|o.customer» as name, sum(p.amount) as total«|, max(o.price) as dearest»
      from "order" o «|left »join payment p using (order_id) «where p.amount > 50|» group by 1
  chained: {kind: equi, left: {join: match}, right: payment, key: order_id, partitions: 2, how: «inner|left»,
            select: {first: l.payment_id, second: r.payment_id}}
