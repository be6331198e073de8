package bench

import (
	_ "embed"
	"encoding/json"
	"hash/maphash"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const floorQuery = `SELECT (SELECT count(*) FROM public.orders) + (SELECT count(*) FROM public.payments)
	+ (SELECT count(*) FROM public.shipments) AS rows`

var (
	//go:embed floor.sql
	floorTables string

	orderFloor = floor{floorTables, floorQuery, func() floorBatch { return new(orderBatch) }}
	floorSeed  = maphash.MakeSeed()
)

type floorEvent struct {
	OrderID    string      `json:"order_id"`
	PaymentID  string      `json:"payment_id"`
	CustomerID string      `json:"customer_id"`
	Amount     json.Number `json:"amount"`
	PlacedAt   time.Time   `json:"placed_at"`
	PaidAt     time.Time   `json:"paid_at"`
	ShippedAt  time.Time   `json:"shipped_at"`
}

// floorColumns holds rows for any of the tables: orders and payments have the same column types, and shipments two of them.
type floorColumns struct {
	ids, references, amounts []string
	times                    []time.Time
}

func (c *floorColumns) add(id, reference string, amount json.Number, at time.Time) {
	c.ids = append(c.ids, id)
	c.references = append(c.references, reference)
	c.amounts = append(c.amounts, string(amount))
	c.times = append(c.times, at)
}

type orderBatch struct{ orders, payments, shipments floorColumns }

func (*orderBatch) add(subject string, body []byte, pick func(uint64) floorBatch) error {
	var e floorEvent
	if err := json.Unmarshal(body, &e); err != nil {
		return err
	}
	switch b := pick(maphash.String(floorSeed, e.OrderID)).(*orderBatch); {
	case strings.HasSuffix(subject, "."+orderEvent):
		b.orders.add(e.OrderID, e.CustomerID, e.Amount, e.PlacedAt)
	case strings.HasSuffix(subject, "."+paymentEvent):
		b.payments.add(e.PaymentID, e.OrderID, e.Amount, e.PaidAt)
	default:
		b.shipments.add(e.OrderID, "", "", e.ShippedAt)
	}
	return nil
}

func (b *orderBatch) queue(batch *pgx.Batch) {
	const rows = " SELECT * FROM unnest($1::text[], $2::text[], $3::text[]::numeric[], $4::timestamptz[])"
	batch.Queue("INSERT INTO public.orders"+rows, b.orders.ids, b.orders.references, b.orders.amounts, b.orders.times)
	batch.Queue("INSERT INTO public.payments"+rows, b.payments.ids, b.payments.references, b.payments.amounts, b.payments.times)
	if len(b.shipments.ids) > 0 {
		batch.Queue("INSERT INTO public.shipments SELECT * FROM unnest($1::text[], $2::timestamptz[])", b.shipments.ids, b.shipments.times)
	}
}
