package bench

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"
)

const (
	ordersAsQuery = `select o.order_id, sum(p.amount) as paid, count(p.payment_id) as payments
		from "order" o left join payment p using (order_id) group by o.order_id`
	orderStatus = `select o.order_id, o.amount, p.paid, s.shipped_at from "order" o
		left join (select order_id, sum(amount) as paid from payment group by 1) p using (order_id)
		left join (select order_id, max(shipped_at) as shipped_at from shipment group by 1) s using (order_id)`
	// Its steps are by payment, by order and by customer.
	threeSteps = `select o.customer_id, count(*) as payments, sum(p.amount) as paid
		from payment p join "order" o using (order_id) group by o.customer_id`

	// ownNames lets a query over the floor's tables use the names of the events.
	ownNames = `CREATE VIEW "order" AS TABLE orders; CREATE VIEW payment AS TABLE payments; CREATE VIEW shipment AS TABLE shipments`
)

// suite is the jobs that share a backlog and a floor.
type suite struct {
	floor floor
	jobs  []job
}

func queryJob(name, events, sql string, generate func(Load, sendFunc) (totals, error)) job {
	return job{name: name, definition: fmt.Sprintf("%sjoins:\n  bench: {query: %q}\n", events, sql), sql: sql, generate: generate}
}

// orderEvents declares those of the order job, with an id for payments.
func orderEvents(paymentID string) string {
	events, _, _ := strings.Cut(ordersDefinition, "joins:")
	return strings.Replace(events, "[payment_id]", paymentID, 1) + "  shipment: {fields: {order_id: text, shipped_at: timestamptz}}\n"
}

var threeStepJob = queryJob("three_steps", orderEvents("payment_id"), threeSteps, generateOrders)

func suites() []suite {
	var queries map[string]string
	_ = yaml.Unmarshal(nexmarkQueries, &queries) // It is embedded, and tested.
	nexmark := suite{floor: nexmarkFloor}
	number := func(name string) int {
		n, _ := strconv.Atoi(name[1:]) // Each is q and a number.
		return n
	}
	for _, name := range slices.SortedFunc(maps.Keys(queries), func(a, b string) int { return number(a) - number(b) }) {
		nexmark.jobs = append(nexmark.jobs, queryJob(name, nexmarkEvents, queries[name], generateNexmark))
	}
	named := orderFloor
	named.tables += ownNames
	return []suite{
		nexmark,
		{named, []job{queryJob("orders", orderEvents("[order_id, payment_id]"), ordersAsQuery, generateOrders), threeStepJob}},
		{named, []job{queryJob("order_status", orderEvents("payment_id"), orderStatus, generateShippedOrders)}},
	}
}

// QueryNames lists the queries that can be measured.
func QueryNames() (names []string) {
	for _, s := range suites() {
		for _, j := range s.jobs {
			names = append(names, j.name)
		}
	}
	return names
}

// QueryReports are those of queries, which have no TTL and so no steady state apart from the young one.
type QueryReports []Report

// RunQueries measures queries beside the floor. It fails if the results of one differ from PostgreSQL's own.
func RunQueries(ctx context.Context, opts Options) (reports QueryReports, err error) {
	machine, err := eachJob(ctx, []job{{name: "queries"}}, opts, func(s *servers, _ job) error {
		for i, chosen := range suites() {
			chosen.jobs = slices.DeleteFunc(chosen.jobs, func(j job) bool {
				return !slices.Contains(opts.Queries, j.name) && (!opts.Nexmark || i > 0)
			})
			if len(chosen.jobs) == 0 {
				continue
			}
			if chosen.jobs[0].name == "orders" {
				asKind := orderJob
				asKind.name = "orders, as a kind"
				chosen.jobs = append(chosen.jobs, asKind)
			}
			if err := s.scope(func() error {
				own, err := s.compareQueries(ctx, chosen)
				reports = append(reports, own...)
				return err
			}); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range reports {
		reports[i].Machine = machine
	}
	return reports, err
}

func (s *servers) compareQueries(ctx context.Context, chosen suite) ([]Report, error) {
	b, err := s.publish(ctx, chosen.jobs[0], s.Load)
	if err != nil {
		return nil, err
	}
	reports := make([]Report, len(chosen.jobs))
	var floor Measurement
	appending := s.floorTrial(chosen.floor, b)
	counts := appending.check
	appending.check = func(ctx context.Context, db *scratch) (err error) {
		for i, j := range chosen.jobs {
			if j.sql != "" && reports[i].Totals == nil && err == nil {
				reports[i].Totals, err = digest(ctx, db, j.sql)
			}
		}
		if err != nil {
			return fmt.Errorf("ask PostgreSQL: %w", err)
		}
		return counts(ctx, db)
	}
	contenders := []contender{{floorName, appending, &floor}}
	for i, j := range chosen.jobs {
		t := s.workerTrial(j, b)
		if j.sql != "" {
			t.check = func(ctx context.Context, db *scratch) error {
				got, err := digest(ctx, db, "TABLE bench.results")
				if err == nil && !maps.Equal(got, reports[i].Totals) {
					return fmt.Errorf("the results have %v, and PostgreSQL's own have %v", got, reports[i].Totals)
				}
				return err
			}
		}
		contenders = append(contenders, contender{j.name, t, &reports[i].Pgjoin})
	}
	if err := s.interleave(ctx, contenders); err != nil {
		return nil, err
	}
	for i, j := range chosen.jobs {
		r := &reports[i]
		r.Job, r.Load, r.Runs, r.Floor, r.FloorRatio = j.name, s.Load, s.Runs, floor, r.Pgjoin.Rate/floor.Rate
	}
	return reports, nil
}

// digest sums up a query's rows, in any order.
func digest(ctx context.Context, db *scratch, sql string) (totals, error) {
	var results, checksum int64
	// A join's functions run in UTC, which a date depends on.
	err := pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL timezone = 'UTC'"); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT count(*), coalesce(sum(hashtext(r::text)), 0) FROM ("+sql+") r").Scan(&results, &checksum)
	})
	return totals{resultsTotal: results, "checksum": checksum}, err
}

// WriteTable prints a row for each query.
func (reports QueryReports) WriteTable(w io.Writer) error {
	rows := []string{"\tevents/s\tof the floor\tresults\tpeak memory\ttable B/event\tworker µs\tPostgres µs"}
	for i, r := range reports {
		if i == 0 || r.Floor.Seconds != reports[i-1].Floor.Seconds {
			rows = append(rows, queryRow(floorName, r.Floor, 1, 0))
		}
		rows = append(rows, queryRow(r.Job, r.Pgjoin, r.FloorRatio, r.Totals[resultsTotal]))
	}
	first := reports[0]
	_, err := fmt.Fprintf(w, "%d events, %s\n\n%s\nall results are PostgreSQL's own\n\n%s\n",
		first.Pgjoin.Events, first.describe(first.Runs), aligned(rows...), first.Machine.describe())
	return err
}

func queryRow(name string, m Measurement, ratio float64, results int64) string {
	return fmt.Sprintf("%s\t%.0f\t%.2f\t%s\t%s\t%.0f\t%s\t%s", name, m.Rate, ratio, orDash("%.0f", float64(results)),
		orDash("%.0f MB", float64(m.PeakMemory)/1e6), m.TableBytes, cpuCell(m.CPU.Worker), cpuCell(m.CPU.Postgres))
}
