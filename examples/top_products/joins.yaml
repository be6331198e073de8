# The two products with the most revenue in each hour. An hour appears once it has been over for five minutes, and a
# late order or a correction still changes it after that.
events:
  orders: {id: order_id, fields: {order_id: text, placed_at: timestamptz, items: jsonb}}

joins:
  top_products:
    query: |
      with hourly as (
        select date_trunc('hour', placed_at) as hour, sku, sum(quantity * price) as revenue
        from orders, jsonb_to_recordset(items) as item (sku text, quantity int, price numeric)
        group by 1, 2
      )
      select hour, place, sku, revenue
      from (select *, row_number() over (partition by hour order by revenue desc, sku) as place from hourly) ranked
      where place <= 2 and hour + interval '65 minutes' < now()
