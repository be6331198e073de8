# yaml-language-server: $schema=joins.schema.json
# A pgjoin definition. It works as it is; rename things to suit your events.
#
# Try it on a file, with no servers to set up. Put these lines in events.jsonl:
#   {"type":"payment","payment_id":"p1","order_id":"o1","amount":30}
#   {"type":"order","order_id":"o1","customer_id":"c1","amount":50}
# and run:
#   pgjoin run joins.yaml events.jsonl
#
# Run it against your own Postgres and NATS:
#   pgjoin generate && pgjoin migrate up && pgjoin worker

# Without `sources`, events come from the JetStream stream PGJOIN, on subjects such as events.order.
# sources:
#   shop: {stream: SHOP, subjects: ["shop.>"]}

events:
  order:
    # The same id again is a repeat if nothing differs, and a correction otherwise.
    id: [order_id]
    # Types: text, bigint, numeric, double, boolean, timestamptz, date, uuid, jsonb.
    # Fields that you leave out here are ignored.
    fields:
      order_id: text
      customer_id: text
      amount: numeric
  payment:
    # With order_id in its id, a payment goes straight to its order. `pgjoin plan` shows the steps.
    id: [order_id, payment_id]
    fields:
      payment_id: text
      order_id: text
      amount: numeric
    # SQL over the fields. Events that fail it are counted and not stored.
    where: amount > 0

joins:
  # A join becomes a schema of this name, and order_totals.results is kept equal to the query.
  order_totals:
    # Any PostgreSQL SELECT over the events. ORDER is a keyword, so that name needs quotes.
    query: |
      select o.order_id, o.customer_id, o.amount, sum(p.amount) as paid, count(p.payment_id) as payments
      from "order" o
      left join payment p using (order_id)
      group by o.order_id
    # Rows are kept for ever unless you say otherwise. After that, an event that needs them is a dead letter.
    # ttl: {state: 90d}
