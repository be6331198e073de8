package bench

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// The floor is the least that a durable consumer can do: read, decode and append. It joins nothing, keeps no
// position and uses none of the worker's code, so it shows what the machine allows.
const (
	floorPartitions = 8
	floorBatchSize  = 1000
	floorPrefetch   = 8 * floorBatchSize

	appendOrders = `INSERT INTO public.orders
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[]::numeric[], $4::timestamptz[])`
	appendPayments = `INSERT INTO public.payments
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[]::numeric[], $4::timestamptz[])`
	floorQuery = `SELECT (SELECT count(*) FROM public.orders) + (SELECT count(*) FROM public.payments) AS rows`
)

//go:embed floor.sql
var floorTables string

type floorEvent struct {
	OrderID    string      `json:"order_id"`
	PaymentID  string      `json:"payment_id"`
	CustomerID string      `json:"customer_id"`
	Amount     json.Number `json:"amount"`
	PlacedAt   time.Time   `json:"placed_at"`
	PaidAt     time.Time   `json:"paid_at"`
}

// floorColumns holds rows for either table: the two have the same column types.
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

type floorBatch struct{ orders, payments floorColumns }

func (b *floorBatch) size() int { return len(b.orders.ids) + len(b.payments.ids) }

// write takes one round trip and one commit, since a pgx batch is an implicit transaction.
func (b *floorBatch) write(ctx context.Context, pool *pgxpool.Pool) error {
	var batch pgx.Batch
	batch.Queue(appendOrders, b.orders.ids, b.orders.references, b.orders.amounts, b.orders.times)
	batch.Queue(appendPayments, b.payments.ids, b.payments.references, b.payments.amounts, b.payments.times)
	return pool.SendBatch(ctx, &batch).Close()
}

// runFloor appends a whole backlog to the floor's tables. The pool needs a connection for each partition.
func runFloor(ctx context.Context, js jetstream.JetStream, pool *pgxpool.Pool, b backlog) error {
	group, ctx := errgroup.WithContext(ctx)
	var queues [floorPartitions]chan floorBatch
	for i := range queues {
		// The reader fills the next batches while this partition writes.
		queues[i] = make(chan floorBatch, 2)
		group.Go(func() error {
			for batch := range queues[i] {
				if err := batch.write(ctx, pool); err != nil {
					return fmt.Errorf("append a batch: %w", err)
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		err := readFloor(ctx, js, b, func(partition int, batch floorBatch) {
			select {
			case queues[partition] <- batch:
			case <-ctx.Done():
			}
		})
		for _, queue := range queues {
			close(queue)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return fmt.Errorf("run the floor: %w", err)
	}
	return nil
}

// readFloor decodes the backlog and hands on each partition's batches.
func readFloor(ctx context.Context, js jetstream.JetStream, b backlog, handOn func(int, floorBatch)) error {
	messages, err := b.follow(ctx, js)
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	seed := maphash.MakeSeed()
	var batches [floorPartitions]floorBatch
	for read := range b.events {
		message, err := messages.Next()
		if err != nil {
			return fmt.Errorf("read message %d of stream %s: %w", read+1, b.stream, cmp.Or(ctx.Err(), err))
		}
		var event floorEvent
		if err := json.Unmarshal(message.Data(), &event); err != nil {
			return fmt.Errorf("decode message %d of stream %s: %w", read+1, b.stream, err)
		}
		partition := int(maphash.String(seed, event.OrderID) % floorPartitions)
		batch := &batches[partition]
		if strings.HasSuffix(message.Subject(), ".order") {
			batch.orders.add(event.OrderID, event.CustomerID, event.Amount, event.PlacedAt)
		} else {
			batch.payments.add(event.PaymentID, event.OrderID, event.Amount, event.PaidAt)
		}
		if batch.size() == floorBatchSize {
			handOn(partition, *batch)
			*batch = floorBatch{}
		}
	}
	for partition, batch := range batches {
		handOn(partition, batch)
	}
	return nil
}
