-- Bytewise comparison gives the keys their fastest index, whatever the database's locale.
CREATE TABLE public.orders (
    order_id    text COLLATE "C" PRIMARY KEY,
    customer_id text,
    amount      numeric,
    placed_at   timestamptz
);

CREATE TABLE public.payments (
    payment_id text COLLATE "C" PRIMARY KEY,
    order_id   text,
    amount     numeric,
    paid_at    timestamptz
);

CREATE TABLE public.shipments (
    order_id   text,
    shipped_at timestamptz
);
