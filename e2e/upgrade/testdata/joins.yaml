# The definition for the next dump. Each format has its own copy, so this one may grow with pgjoin.
# The log lasts 80 minutes, so these spans put deadlines on both sides of the dump.
events:
  order:
    id: order_id
    fields: {order_id: text, customer: text}
  payment:
    id: payment_id
    fields: {payment_id: text, order_id: text, amount: numeric}
    where: amount > 0
  quote: &market
    id: id
    version: version
    time: at
    fields:
      id: text
      version: bigint
      at: timestamptz
      amount: numeric
      symbol: text
      # These follow from the symbol, and put every other type into a key.
      venue: bigint
      lot: numeric
      tick: double
      listed: boolean
      day: date
      opened: timestamptz
      account: uuid
  trade: {<<: *market, where: amount > 0}
  tiers: {table: public.tiers, id: customer, fields: {customer: text, tier: bigint}}

joins:
  paid:
    kind: one_to_many
    how: left
    left: order
    right: payment
    key: order_id
    partitions: 3
    select: {order_id: l.order_id, customer: l.customer, payment_id: r.payment_id, amount: r.amount}
    aggregates:
      totals:
        group_by: {order_id: l.order_id}
        values: &values
          total: {sum: r.amount}
          payments: {count: r.amount}
          mean: {avg: r.amount}
          smallest: {min: r.amount}
          largest: {max: r.amount}
      customers:
        group_by: {customer: l.customer}
        values: *values
    ttl: {pending: 15m}
  shares:
    kind: equi
    how: left
    left: {join: paid}
    right: {join: paid, aggregate: totals}
    key: order_id
    partitions: 2
    select: {order_id: l.order_id, payment_id: l.payment_id, amount: l.amount, total: r.total}
  summed:
    kind: one_to_many
    left: order
    right: payment
    key: order_id
    partitions: 2
    store_results: false
    aggregates:
      totals: {group_by: {order_id: l.order_id}, values: *values}
    ttl: {state: 30m, results: 10m}
  by_hand:
    kind: custom
    sql: totals.sql
    events: [order, payment]
    key: order_id
    partitions: 2
    changes: true
    ttl: {pending: 15m}
  pairs:
    kind: equi
    how: full
    left: quote
    right: trade
    key: [symbol, venue, lot, tick, listed, day, opened, account]
    partitions: 3
    changes: {subject: changes.pairs}
    select: &pair {quote: l.id, asked: l.amount, trade: r.id, amount: r.amount}
    ttl: {state: 30m, results: 20m}
  prompt:
    kind: interval
    how: left
    left: quote
    right: trade
    key: symbol
    partitions: 2
    between: [0, 5m]
    cutoff: 15m
    emit: 10m
    changes: true
    select: *pair
  priced:
    kind: asof
    how: left
    left: trade
    right: quote
    key: venue
    partitions: 2
    select: {trade: l.id, quote: r.id, asked: r.amount}
  covered:
    kind: overlap
    how: left
    left: {event: quote, lifetime: {until: next}}
    right: {event: trade, lifetime: {length: 4m}}
    key: account
    partitions: 2
    select: {quote: l.id, trade: r.id, since: valid_from, until: valid_to}
  filled:
    kind: once
    how: left
    left: quote
    right: trade
    key: symbol
    partitions: 2
    delay: 5m
    select: *pair
  marked:
    kind: latest
    left: trade
    right: quote
    key: symbol
    partitions: 2
    select: {trade: l.id, quote: r.id, asked: r.amount}
  spending:
    query: |
      select customer, count(distinct order_id) as orders, sum(amount) as spent, max(amount) as largest
      from "order" left join payment using (order_id) group by 1
    partitions: 3
    indexes: [[spent]]
    into: {table: public.spending, key: [customer]}
    changes: true
  best:
    query: |
      select symbol, place, id, amount, before
      from (select *, row_number() over (partition by symbol order by amount desc, id) as place,
                   lag(amount) over (partition by symbol order by at, id) as before from trade) ranked
      where place <= 2
    partitions: 2
  unanswered:
    query: |
      select q.id, earlier.amount
      from quote q
      left join lateral (select amount from trade t where t.symbol = q.symbol and t.at <= q.at order by t.at desc, t.id limit 1) earlier on true
      where q.at between now() - interval '3 hours' and now() - interval '10 minutes'
        and not exists (select from trade t where t.account = q.account and t.amount = q.amount)
    partitions: 2
  recent:
    query: select order_id, customer, sum(amount) as paid from "order" join payment using (order_id) group by 1, 2
    partitions: 1
    ttl: {state: 30m}
  by_tier:
    query: select tier, count(*) as customers, sum(spent) as spent from spending left join tiers using (customer) group by 1
    partitions: 2
