-- What users do to a running database.
SELECT pgjoin.set_ttl('paid', 'pending', '17 minutes'), pgjoin.set_ttl('by_hand', 'state', 'forever');
SELECT pgjoin._set_paused('priced', true);
CREATE VIEW public.large AS SELECT * FROM paid.totals WHERE total > 10;
ALTER FUNCTION by_hand.on_payment SET work_mem = '64MB';
CREATE FUNCTION by_hand._mine() RETURNS integer RETURN 1;
CREATE FUNCTION by_hand.emit_mine() RETURNS void BEGIN ATOMIC SELECT by_hand.emit(0, 'mine', 1, '[]'); END;
