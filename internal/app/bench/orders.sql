-- The checksum weighs each order by the first four hex digits of its id, so a payment credited to another shows.
SELECT *
FROM (SELECT count(*) AS orders,
             coalesce(sum(payments), 0)::bigint AS payments,
             coalesce(sum(paid * 100), 0)::bigint AS cents,
             coalesce(sum(('x' || left(order_id, 4))::bit(16)::integer * (paid * 100 + payments)), 0)::bigint AS checksum
      FROM bench.order_totals) totals,
     (SELECT count(*) AS pending FROM bench.pending WHERE event = 'payment') waiting
