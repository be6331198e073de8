package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// The bare reader is the baseline for latency. It commits each event as one row of the floor's tables, at once, and
// uses none of the worker's code.
const (
	// bareConnections lets commits share a flush, so that an event need not queue behind another.
	bareConnections = 32

	insertOrder   = `INSERT INTO public.orders VALUES ($1, $2, $3::text::numeric, $4)`
	insertPayment = `INSERT INTO public.payments VALUES ($1, $2, $3::text::numeric, $4)`
	bareQuery     = `SELECT (SELECT count(*) FROM public.orders) AS orders, count(*) AS payments,
		coalesce(sum(amount * 100), 0)::bigint AS cents FROM public.payments`
)

// withBareReader runs do while the bare reader follows b's stream.
func (s *servers) withBareReader(ctx context.Context, db *scratch, b backlog, do func(context.Context) error) error {
	config := db.pool.Config()
	config.MaxConns = bareConnections
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err == nil {
		defer pool.Close()
		err = fill(ctx, pool)
	}
	if err != nil {
		return fmt.Errorf("open %d connections: %w", bareConnections, err)
	}
	// Like a worker, it does not share the publisher's connection.
	js, err := s.connectNATS()
	if err != nil {
		return err
	}
	messages, err := b.follow(ctx, js)
	if err != nil {
		return err
	}
	defer messages.Stop()
	return beside(ctx, func(ctx context.Context) error { return commitEach(ctx, messages, pool) }, do)
}

// fill makes every connection now, so that no event waits for one.
func fill(ctx context.Context, pool *pgxpool.Pool) error {
	for range bareConnections {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release() // only at the end, or the next round would get the same one
	}
	return nil
}

func commitEach(ctx context.Context, messages jetstream.MessagesContext, pool *pgxpool.Pool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + bareConnections)
	defer context.AfterFunc(ctx, messages.Stop)()
	group.Go(func() error {
		for {
			message, err := messages.Next()
			if err != nil {
				return fmt.Errorf("read a message: %w", err)
			}
			group.Go(func() error { return commitOne(ctx, message, pool) })
		}
	})
	return group.Wait()
}

func commitOne(ctx context.Context, message jetstream.Msg, pool *pgxpool.Pool) error {
	var e floorEvent
	err := json.Unmarshal(message.Data(), &e)
	if err != nil {
		return fmt.Errorf("decode a message: %w", err)
	}
	if strings.HasSuffix(message.Subject(), "."+orderEvent) {
		_, err = pool.Exec(ctx, insertOrder, e.OrderID, e.CustomerID, string(e.Amount), e.PlacedAt)
	} else {
		_, err = pool.Exec(ctx, insertPayment, e.PaymentID, e.OrderID, string(e.Amount), e.PaidAt)
	}
	if err != nil {
		return fmt.Errorf("insert a row: %w", err)
	}
	return nil
}
