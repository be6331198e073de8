-- The example keeps no amount of an order, so the checksum takes it from the id, as centsOfOrder does.
SELECT coalesce(sum(payments), 0)::bigint AS results,
       coalesce(sum(paid * 100), 0)::bigint AS cents,
       coalesce(sum((256 * ascii(order_id) + ascii(substr(order_id, 2))) * paid * 100), 0)::bigint AS checksum
FROM totals.results
