// Package demo shows the orders example at work: a guided run that loses a worker, and endless example traffic.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
)

const (
	eventsPerSecond = 6000
	// patience is how long any one step may take, on the slowest of machines.
	patience = 2 * time.Minute
)

// Options configures Run.
type Options struct {
	DatabaseURL, NATSURL string
	Stdout               io.Writer
	Stderr               *term.Meter
	Log                  *slog.Logger
}

type show struct {
	Options
	session *session.Session
	plan    plan
	workers []*child // those that should be alive
	steps   int
}

// Run tells the story on Stdout, and fails unless the totals match. The running program must be pgjoin itself.
func Run(ctx context.Context, opts Options) (err error) {
	def, err := examples.Orders()
	if err != nil {
		return err
	}
	s := &show{Options: opts, plan: newPlan(time.Now())}
	fmt.Fprintln(s.Stdout, "pgjoin joins orders to their payments inside Postgres, whichever comes first.")

	s.step("Start Postgres, NATS and two workers.")
	s.session, err = session.Open(ctx, session.Options{
		Definition: def, DatabaseURL: opts.DatabaseURL, NATSURL: opts.NATSURL, Log: opts.Log,
	})
	if err != nil {
		return err
	}
	defer func() {
		for _, w := range s.workers {
			w.Kill()
		}
		err = errors.Join(err, s.session.Close())
	}()
	for _, name := range []string{"worker-1", "worker-2"} {
		w, err := startWorker(name, s.session, opts.NATSURL == "")
		if err != nil {
			return err
		}
		s.workers = append(s.workers, w)
	}
	if err := s.stream(ctx); err != nil {
		return err
	}
	return s.conclude(ctx)
}

func (s *show) stream(ctx context.Context) error {
	owner, err := s.awaitOwner(ctx)
	if err != nil {
		return err
	}
	s.say("%s holds the stream, and the other stands by.", owner.name)

	total := int64(len(s.plan.messages))
	s.step("Send %s orders and payments, shuffled.", term.Number(total))
	s.say("%s payments come before their order, and %s events come twice.", term.Number(s.plan.early), term.Number(s.plan.repeats))

	// The last third is held back until the kill, so that it falls in mid-stream on any machine.
	killed := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.publish(ctx, killed) })
	group.Go(func() error {
		if err := s.awaitRead(ctx, total/3); err != nil {
			return err
		}
		s.say("An early payment waits for its order, in a table that you can query:")
		if err := s.query(ctx, "SELECT key, fields->'amount' AS amount FROM order_payments.pending WHERE event = 'payment' LIMIT 3"); err != nil {
			return err
		}
		if err := s.killOwner(ctx, killed); err != nil {
			return err
		}
		return s.awaitRead(ctx, total)
	})
	return group.Wait()
}

func (s *show) publish(ctx context.Context, killed <-chan struct{}) error {
	sender, limiter := publish.NewSender(s.session.JetStream), newLimiter(eventsPerSecond)
	for i, msg := range s.plan.messages {
		if i == len(s.plan.messages)*2/3 {
			select {
			case <-killed:
			case <-ctx.Done():
			}
		}
		if err := limiter.Wait(ctx); err != nil {
			return err
		}
		if err := sender.Send(ctx, msg); err != nil {
			return err
		}
	}
	return sender.Flush(ctx)
}

func (s *show) killOwner(ctx context.Context, killed chan<- struct{}) error {
	victim, err := s.awaitOwner(ctx)
	if err != nil {
		return err
	}
	victim.Kill()
	began := time.Now()
	s.workers = slices.DeleteFunc(s.workers, func(w *child) bool { return w == victim })
	close(killed)
	read, err := s.read(ctx)
	if err != nil {
		return err
	}
	s.step("Kill %s (kill -9 %d), %s events in.", victim.name, victim.Cmd.Process.Pid, term.Number(read))
	s.say("It had no time to save anything, and no need: its place in the stream")
	s.say("is committed in the same transaction as the rows.")
	heir, err := s.awaitOwner(ctx)
	if err != nil {
		return err
	}
	s.say("%s takes over from that very place when the lease runs out, %.1f s later.", heir.name, time.Since(began).Seconds())
	return nil
}

func (s *show) conclude(ctx context.Context) error {
	s.step("Query the results. They are current at every commit.")
	if err := s.query(ctx, "SELECT * FROM order_payments.results ORDER BY order_id LIMIT 5",
		"SELECT * FROM order_payments.customer_totals ORDER BY paid DESC LIMIT 3"); err != nil {
		return err
	}
	s.step("Check every order against the input.\n")
	got, err := readTotals(ctx, s.session.Pool)
	if err != nil {
		return err
	}
	if err := compare(s.Stdout, s.plan.totals(), got); err != nil {
		return err
	}
	fmt.Fprint(s.Stderr, "\nNext: `pgjoin dev --traffic` keeps this running for psql, and `pgjoin init` starts a join of your own.\n")
	return nil
}

// awaitOwner waits until a living worker holds the lane.
func (s *show) awaitOwner(ctx context.Context) (owner *child, err error) {
	err = s.await(ctx, "a worker to take the stream", func(ctx context.Context) (bool, error) {
		var name string
		err := s.session.Pool.QueryRow(ctx, "SELECT coalesce(max(owner), '') FROM pgjoin.lanes").Scan(&name)
		if i := slices.IndexFunc(s.workers, func(w *child) bool { return w.name == name }); i >= 0 {
			owner = s.workers[i]
		}
		return owner != nil, err
	})
	return owner, err
}

func (s *show) awaitRead(ctx context.Context, want int64) error {
	return s.await(ctx, term.Number(want)+" events to be joined", func(ctx context.Context) (bool, error) {
		read, err := s.read(ctx)
		return read >= want, err
	})
}

func (s *show) read(ctx context.Context) (read int64, err error) {
	err = s.session.Pool.QueryRow(ctx, "SELECT read FROM pgjoin.ledger").Scan(&read)
	return read, err
}

func (s *show) await(ctx context.Context, what string, reached func(context.Context) (bool, error)) error {
	defer s.Stderr.Show(func() string { return "   waiting for " + what })()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		if ok, err := reached(ctx); ok || err != nil {
			return err
		}
		for _, w := range s.workers {
			if err := w.failure(); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
	logs := ""
	for _, w := range s.workers {
		w.Kill()
		logs += w.log.String()
	}
	return fmt.Errorf("waited %s for %s\n%s", patience, what, logs)
}

func (s *show) step(format string, args ...any) {
	s.steps++
	fmt.Fprintf(s.Stdout, "\n%d. %s\n", s.steps, fmt.Sprintf(format, args...))
}

func (s *show) say(format string, args ...any) {
	fmt.Fprintf(s.Stdout, "   %s\n", fmt.Sprintf(format, args...))
}

func (s *show) query(ctx context.Context, statements ...string) error {
	var queries []output.Query
	for _, sql := range statements {
		queries = append(queries, output.Query{Title: "=> " + sql + ";", SQL: sql})
	}
	var tables strings.Builder
	err := s.session.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return output.Print(ctx, conn.Conn().PgConn(), &tables, output.Table, queries)
	})
	for line := range strings.Lines("\n" + tables.String()) {
		fmt.Fprintln(s.Stdout, strings.TrimRight("   "+line, " \n"))
	}
	return err
}
