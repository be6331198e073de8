# The queries of the Nexmark benchmark, under their usual numbers. Each is measured alone, as the join `bench`.
q1: select auction, bidder, price * 0.908 as euros, date_time from bid
q2: select auction, price from bid where auction % 123 = 0
q3: |
  select p.name, p.city, p.state, a.id
  from auction a join person p on p.id = a.seller
  where a.category = 10 and p.state in ('OR', 'ID', 'CA')
q4: |
  select category, round(avg(price), 2) as mean_price
  from (select a.id, a.category, max(b.price) as price
        from auction a join bid b on b.auction = a.id and b.date_time between a.date_time and a.expires
        group by a.id, a.category) closing
  group by category
q5: |
  select starts, auction, bids
  from (select *, rank() over (partition by starts order by bids desc) as place
        from (select date_bin('2 seconds', date_time, 'epoch') - step * interval '2 seconds' as starts, auction, count(*) as bids
              from bid, generate_series(0, 4) step
              group by 1, 2) counted) ranked
  where place = 1
q6: |
  select seller, id, round(avg(price) over (partition by seller order by expires, id rows 9 preceding), 2) as mean_price
  from (select a.id, a.seller, a.expires, max(b.price) as price
        from auction a join bid b on b.auction = a.id and b.date_time between a.date_time and a.expires
        group by a.id) closing
q7: |
  select auction, bidder, price, date_time
  from (select *, rank() over (partition by date_bin('10 seconds', date_time, 'epoch') order by price desc) as place from bid) ranked
  where place = 1
q8: |
  select distinct p.id, p.name, date_bin('10 seconds', p.date_time, 'epoch') as starts
  from person p join auction a
    on a.seller = p.id and date_bin('10 seconds', a.date_time, 'epoch') = date_bin('10 seconds', p.date_time, 'epoch')
q9: |
  select id, seller, bidder, price, bid_at
  from (select a.id, a.seller, b.bidder, b.price, b.date_time as bid_at,
               row_number() over (partition by a.id order by b.price desc, b.date_time) as place
        from auction a join bid b on b.auction = a.id and b.date_time between a.date_time and a.expires) ranked
  where place = 1
q11: |
  select bidder, count(*) as bids, min(date_time) as starts, max(date_time) as ends
  from (select *, count(*) filter (where gap > interval '10 seconds') over (partition by bidder order by date_time) as session
        from (select bidder, date_time, date_time - lag(date_time) over (partition by bidder order by date_time) as gap from bid) spaced) numbered
  group by bidder, session
q15: |
  select date_time::date as day,
         count(*) as bids,
         count(*) filter (where price < 10000) as low_bids,
         count(*) filter (where price >= 10000 and price < 1000000) as middle_bids,
         count(*) filter (where price >= 1000000) as high_bids,
         count(distinct bidder) as bidders,
         count(distinct bidder) filter (where price < 10000) as low_bidders,
         count(distinct bidder) filter (where price >= 10000 and price < 1000000) as middle_bidders,
         count(distinct bidder) filter (where price >= 1000000) as high_bidders,
         count(distinct auction) as auctions,
         count(distinct auction) filter (where price < 10000) as low_auctions,
         count(distinct auction) filter (where price >= 10000 and price < 1000000) as middle_auctions,
         count(distinct auction) filter (where price >= 1000000) as high_auctions
  from bid group by 1
q17: |
  select auction, date_time::date as day, count(*) as bids,
         count(*) filter (where price < 10000) as low_bids,
         count(*) filter (where price >= 10000 and price < 1000000) as middle_bids,
         count(*) filter (where price >= 1000000) as high_bids,
         min(price) as least, max(price) as most, avg(price) as mean, sum(price) as total
  from bid group by 1, 2
q18: select distinct on (bidder, auction) auction, bidder, price, channel, date_time from bid order by bidder, auction, date_time desc
q19: |
  select auction, bidder, price, date_time, place
  from (select *, row_number() over (partition by auction order by price desc, date_time) as place from bid) ranked
  where place <= 10
q20: |
  select b.auction, b.bidder, b.price, b.date_time, a.item_name, a.seller
  from bid b join auction a on a.id = b.auction
  where a.category = 10
q101: |
  select a.id, a.item_name, highest.price
  from auction a left join (select auction, max(price) as price from bid group by auction) highest on highest.auction = a.id
q104: select id, item_name from auction where id not in (select auction from bid group by auction having count(*) < 20)
q105: |
  select a.id, a.item_name, count(*) as bids
  from auction a join bid b on b.auction = a.id
  group by a.id order by bids desc, a.id limit 1000
