-- The customers' names are as long as those in the log.
CREATE TABLE public.tiers (customer text PRIMARY KEY, tier bigint);
INSERT INTO public.tiers
SELECT rpad('c' || n, length, '-'), n % 3 FROM unnest('{2,16,19,20,21,22}'::integer[]) WITH ORDINALITY l (length, place), LATERAL (SELECT place - 1) c (n);
