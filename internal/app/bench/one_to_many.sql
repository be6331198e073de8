-- Each total comes from another of the join's three relations.
SELECT (SELECT count(payment_id) FROM order_payments.results) AS results,
       (SELECT coalesce(sum(paid * 100), 0)::bigint FROM order_payments.customer_totals) AS cents,
       (SELECT coalesce(sum(amount * 100 * paid * 100), 0)::bigint FROM order_payments.order_totals) AS checksum
