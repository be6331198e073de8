package pgjointest

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Option configures Start.
type Option func(*options)

type options struct {
	databaseURL, natsURL     string
	setups                   []func(context.Context, *pgxpool.Pool) error
	start                    time.Time
	timeout                  time.Duration
	allowRejections, ownNATS bool
}

// WithSQL runs statements in the empty database before the joins are created. Use it for the tables and functions that they need.
func WithSQL(sql string) Option {
	return WithSetup(func(ctx context.Context, pool *pgxpool.Pool) error {
		_, err := pool.Exec(ctx, sql)
		return err
	})
}

// WithSetup is WithSQL for a function, such as one that runs your application's own migrations. They run in the order given.
func WithSetup(setup func(context.Context, *pgxpool.Pool) error) Option {
	return func(o *options) { o.setups = append(o.setups, setup) }
}

// WithStartTime sets the stream time at which the test begins. By default that is the present, to the second.
func WithStartTime(start time.Time) Option {
	return func(o *options) { o.start = start }
}

// WithPostgres uses a running server, on which the test creates and drops a database. The URL starts with postgres://.
func WithPostgres(url string) Option {
	return func(o *options) { o.databaseURL = url }
}

// WithNATS uses a running JetStream server. The test's streams get names and subjects that clash with no others there.
func WithNATS(url string) Option {
	return func(o *options) { o.natsURL = url }
}

// WithOwnNATS starts an embedded NATS server for this test alone, on which streams, buckets and subjects have their real names.
// Use it to test code that opens its own connection, writes to a bucket, or manages streams and consumers.
func WithOwnNATS() Option {
	return func(o *options) { o.ownNATS = true }
}

// WithTimeout sets how long the joins may take to catch up before the test fails. The default is one minute.
func WithTimeout(timeout time.Duration) Option {
	return func(o *options) { o.timeout = timeout }
}

// AllowRejections keeps dead letters, and rows that an `into` table refuses, from failing the test. To expect just one message to
// be rejected, use [Env.SendRejected].
func AllowRejections() Option {
	return func(o *options) { o.allowRejections = true }
}
