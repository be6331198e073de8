package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	bareName = "a bare read and commit"
	// paymentGap is how many orders come between one and its payment.
	paymentGap = 100
	// One payment in warmUpOneIn, at the start, is not timed: the reader is still making connections and plans.
	warmUpOneIn = 10
	// queueingMillis is more than a commit takes on any usable disk, so a longer median means a queue.
	queueingMillis = 50

	paidInJoin = `SELECT order_id FROM bench.order_totals WHERE order_id = ANY ($1) AND payments > 0`
	// A customer's id is the reverse of its one order's.
	paidInQuery = `SELECT reverse(customer_id) FROM bench.results WHERE customer_id = ANY (ARRAY(SELECT reverse(unnest($1::text[]))))`
	// indexCustomers gives the observer a way to its rows.
	indexCustomers = `DO $$ BEGIN EXECUTE (
		SELECT format('CREATE INDEX ON %s (%I)', attrelid::regclass, attname) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relnamespace = 'bench'::regnamespace AND relkind = 'r' AND relname ~ '^_group' AND attname ~ '^customer_id'); END $$`
	paidInBare = `SELECT payment_id FROM public.payments WHERE payment_id = ANY ($1)`
)

// latencyJob is the order job's join over events in which every payment shows at once: none waits for its order.
var latencyJob = job{name: orderJob.name, definition: ordersDefinition, generate: generatePaidOrders, query: ordersQuery}

// generatePaidOrders gives the nth order, and its one payment, the id stableID(seed, n). The events must be even.
func generatePaidOrders(load Load, send sendFunc) (totals, error) {
	orders, random := load.Events/2, rand.New(rand.NewPCG(load.Seed, 0))
	want := totals{"orders": int64(orders), "payments": int64(orders), "cents": 0, "checksum": 0, "pending": 0}
	var queue schedule[message]
	for n := range orders {
		id, cents := stableID(load.Seed, n), randomCents(random)
		weight, err := strconv.ParseInt(id[:4], 16, 64)
		if err != nil {
			return nil, err
		}
		want["cents"] += cents
		want["checksum"] += weight * (cents + 1)
		customer := []byte(id)
		slices.Reverse(customer)
		queue.add(2*n, orderMessage(id, string(customer), cents, n))
		queue.add(2*(n+paymentGap)+1, paymentMessage(id, id, "", cents, n+paymentGap))
		if err := queue.sendBefore(2*(n+1), send); err != nil {
			return nil, err
		}
	}
	return want, queue.sendBefore(2*(orders+paymentGap), send)
}

// Latency times the way from the publisher to SQL at opts.Rate, which must be at least 1, for pgjoin and the bare
// reader in turn.
func Latency(ctx context.Context, opts Options) (LatencyReport, error) {
	if len(opts.Queries) > 0 && !slices.Equal(opts.Queries, []string{threeStepJob.name}) {
		return LatencyReport{}, fmt.Errorf("--latency takes only --query %s", threeStepJob.name)
	}
	opts.Events -= opts.Events % 2
	var joined, bare []Delays
	machine, err := eachJob(ctx, []job{latencyJob}, opts, func(s *servers, _ job) error {
		for round := 1; round <= opts.Runs; round++ {
			for _, c := range []struct {
				name    string
				measure func(context.Context, *scratch, backlog) (Delays, error)
				runs    *[]Delays
			}{{pgjoinName, s.joinLatency, &joined}, {bareName, s.bareLatency, &bare}} {
				err := s.withScratch(ctx, func(db *scratch) error {
					b, err := s.newStream(ctx, opts.Events, 0)
					if err != nil {
						return err
					}
					s.Log.Info("timing", "what", c.name, "run", round, "events", b.events, "per_second", opts.Rate)
					delays, err := c.measure(ctx, db, b)
					*c.runs = append(*c.runs, delays)
					return err
				})
				if err != nil {
					return fmt.Errorf("measure %s: %w", c.name, err)
				}
			}
		}
		return nil
	})
	if err != nil {
		return LatencyReport{}, err
	}
	report := newLatencyReport(opts, joined, bare, machine)
	if report.Bare.P50 > queueingMillis {
		opts.Log.Warn("the bare reader fell behind, which flatters the ratios; use a quieter machine or a lower --rate")
	}
	return report, nil
}

func (s *servers) joinLatency(ctx context.Context, db *scratch, b backlog) (delays Delays, err error) {
	j, paid := latencyJob, paidInJoin
	if len(s.Queries) > 0 {
		j, paid = threeStepJob, paidInQuery
		j.query = "SELECT count(*) AS orders, sum(payments)::bigint AS payments, sum(paid * 100)::bigint AS cents FROM bench.results"
	}
	if err = j.install(ctx, db, b); err == nil && j.sql != "" {
		_, err = db.pool.Exec(ctx, indexCustomers)
	}
	if err != nil {
		return Delays{}, fmt.Errorf("create the tables: %w", err)
	}
	err = s.withWorker(ctx, db, func(ctx context.Context, _ int) (err error) {
		if delays, b.totals, err = s.timePayments(ctx, db, b, paid); err != nil {
			return err
		}
		if err := db.awaitPosition(ctx, b); err != nil {
			return err
		}
		if j.sql != "" {
			delete(b.totals, "checksum")
			delete(b.totals, "pending")
		}
		return j.check(ctx, db.pool, b)
	})
	return delays, err
}

func (s *servers) bareLatency(ctx context.Context, db *scratch, b backlog) (delays Delays, err error) {
	if _, err := db.pool.Exec(ctx, floorTables); err != nil {
		return Delays{}, fmt.Errorf("create the tables: %w", err)
	}
	err = s.withBareReader(ctx, db, b, func(ctx context.Context) (err error) {
		if delays, b.totals, err = s.timePayments(ctx, db, b, paidInBare); err != nil {
			return err
		}
		// Events that were not timed may still be on their way.
		if err := db.await(ctx, fmt.Sprintf("SELECT rows >= %d FROM (%s) stored", b.events, floorQuery)); err != nil {
			return fmt.Errorf("wait for the last events: %w", err)
		}
		want := totals{"orders": b.totals["orders"], "payments": b.totals["payments"], "cents": b.totals["cents"]}
		return want.check(ctx, db.pool, bareQuery)
	})
	return delays, err
}

// timePayments publishes the events, and watches for each payment with query.
func (s *servers) timePayments(ctx context.Context, db *scratch, b backlog, query string) (Delays, totals, error) {
	if err := checkpoint(ctx, db.pool, s.Log); err != nil {
		return Delays{}, nil, err
	}
	var want totals
	var visible, sending []time.Duration
	payments := b.events / 2
	// With room for all, the observer can never hold up the publisher.
	probes := make(chan probe, payments)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		visible, err = observe(ctx, db, query, probes)
		return err
	})
	group.Go(func() (err error) {
		defer close(probes)
		paid := 0
		want, err = s.publishAt(ctx, b, latencyJob, s.Load, float64(s.Rate), func(m message, due time.Time) bool {
			if m.event != paymentEvent {
				return true
			}
			if paid >= payments/warmUpOneIn {
				sending = append(sending, time.Since(due))
				probes <- probe{stableID(s.Seed, paid), due}
			}
			paid++
			return true
		})
		return err
	})
	if err := group.Wait(); err != nil {
		return Delays{}, nil, err
	}
	return newDelays(visible, sending), want, nil
}
