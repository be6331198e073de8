# Orders come as messages, and customers are a table of the same database. When a customer's row is updated, the totals follow.
# `pgjoin run` makes the table from customers.csv; in your own database it is the one that your application writes to.
events:
  orders: {id: order_id, fields: {order_id: text, customer_id: bigint, total: numeric}}
  customers:
    table: public.customers
    id: customer_id
    fields: {customer_id: bigint, name: text, tier: text}

joins:
  revenue_by_tier:
    query: |
      select coalesce(c.tier, 'unknown') as tier, count(*) as orders, sum(o.total) as revenue
      from orders o
      left join customers c using (customer_id)
      group by 1
      order by 1
