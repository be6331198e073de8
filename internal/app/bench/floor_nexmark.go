package bench

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

var nexmarkFloor = floor{
	tables: `CREATE TABLE public.person (id bigint PRIMARY KEY, name text, city text, state text, date_time timestamptz, extra text);
		CREATE TABLE public.auction (id bigint PRIMARY KEY, item_name text, initial_bid bigint, reserve bigint, date_time timestamptz,
			expires timestamptz, seller bigint, category bigint, extra text);
		CREATE TABLE public.bid (auction bigint, bidder bigint, price bigint, channel text, date_time timestamptz, extra text)`,
	count:    `SELECT (SELECT count(*) FROM public.person) + (SELECT count(*) FROM public.auction) + (SELECT count(*) FROM public.bid) AS rows`,
	newBatch: func() floorBatch { return new(nexmarkBatch) },
}

type nexmarkEvent struct {
	ID         int64     `json:"id"`
	Auction    int64     `json:"auction"`
	Bidder     int64     `json:"bidder"`
	Price      int64     `json:"price"`
	InitialBid int64     `json:"initial_bid"`
	Reserve    int64     `json:"reserve"`
	Seller     int64     `json:"seller"`
	Category   int64     `json:"category"`
	Name       string    `json:"name"`
	City       string    `json:"city"`
	State      string    `json:"state"`
	ItemName   string    `json:"item_name"`
	Channel    string    `json:"channel"`
	Extra      string    `json:"extra"`
	DateTime   time.Time `json:"date_time"`
	Expires    time.Time `json:"expires"`
}

type nexmarkBatch struct{ people, auctions, bids []*nexmarkEvent }

func (*nexmarkBatch) add(subject string, body []byte, pick func(uint64) floorBatch) error {
	e := new(nexmarkEvent)
	if err := json.Unmarshal(body, e); err != nil {
		return err
	}
	switch b := pick(uint64(e.ID + e.Price)).(*nexmarkBatch); {
	case strings.HasSuffix(subject, ".bid"):
		b.bids = append(b.bids, e)
	case strings.HasSuffix(subject, ".auction"):
		b.auctions = append(b.auctions, e)
	default:
		b.people = append(b.people, e)
	}
	return nil
}

func (b *nexmarkBatch) queue(batch *pgx.Batch) {
	type event = *nexmarkEvent
	id, at, extra := func(e event) int64 { return e.ID }, func(e event) time.Time { return e.DateTime }, func(e event) string { return e.Extra }
	p, a, bids := b.people, b.auctions, b.bids
	batch.Queue("INSERT INTO public.person SELECT * FROM unnest($1::int8[], $2::text[], $3::text[], $4::text[], $5::timestamptz[], $6::text[])",
		column(p, id), column(p, func(e event) string { return e.Name }), column(p, func(e event) string { return e.City }),
		column(p, func(e event) string { return e.State }), column(p, at), column(p, extra))
	batch.Queue(`INSERT INTO public.auction SELECT * FROM unnest(
			$1::int8[], $2::text[], $3::int8[], $4::int8[], $5::timestamptz[], $6::timestamptz[], $7::int8[], $8::int8[], $9::text[])`,
		column(a, id), column(a, func(e event) string { return e.ItemName }), column(a, func(e event) int64 { return e.InitialBid }),
		column(a, func(e event) int64 { return e.Reserve }), column(a, at), column(a, func(e event) time.Time { return e.Expires }),
		column(a, func(e event) int64 { return e.Seller }), column(a, func(e event) int64 { return e.Category }), column(a, extra))
	batch.Queue("INSERT INTO public.bid SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::text[], $5::timestamptz[], $6::text[])",
		column(bids, func(e event) int64 { return e.Auction }), column(bids, func(e event) int64 { return e.Bidder }),
		column(bids, func(e event) int64 { return e.Price }), column(bids, func(e event) string { return e.Channel }), column(bids, at), column(bids, extra))
}

func column[T any](events []*nexmarkEvent, field func(*nexmarkEvent) T) []T {
	values := make([]T, len(events))
	for i, e := range events {
		values[i] = field(e)
	}
	return values
}
