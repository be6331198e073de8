package procedures_test

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

func TestMain(m *testing.M) { testenv.Suite{Quick: "Golden|EachOfCitussRules|FunctionsChange"}.Main(m) }

var (
	//go:embed testdata/plans.yaml
	planEvents string
	//go:embed testdata/reads.sql
	readsQuery string
	//go:embed testdata/no_autovacuum.sql
	noAutovacuum string
	//go:embed testdata/await_others.sql
	awaitOthers string
)

const (
	// A probe works on a few pairs of rows, before and after many more are stored. Half of all pairs have one key.
	probePairs = 16
	fillPairs  = 1600
	hotKey     = -1

	// These are per event, for any one table or index. A single scan of the hot key's history in a probe reads more.
	maxRows   = 20
	rowSlack  = 4
	pageSlack = 8
)

// planCase is a join in which a left and a right row of the same number match, and few others.
type planCase struct {
	name, settings string
	// oneLeft gives the hot key one left row, as every further one would match all its right rows.
	oneLeft bool
}

// customCase runs examples/custom, whose events are orders and payments.
const customCase = "custom"

const withAggregates = `aggregates: {
    by_key: {group_by: {k: l.k}, values: {total: {sum: r.v}, top: {max: r.v}}},
    by_rest: {group_by: {rest: l.k % 500}, values: {top: {max: r.v}}}}`

var planCases = []planCase{
	{"equi", "kind: equi, left: a, how: full, changes: true", true},
	{"one_to_many", "kind: one_to_many, left: a, how: left, " + withAggregates, true},
	{"interval", "kind: interval, left: a, between: [0, 5], how: left, cutoff: 1000000, emit: 1h", false},
	{"asof", "kind: asof, left: a, how: left", false},
	{"asof nearest", "kind: asof, left: a, direction: nearest, tolerance: 100", false},
	{"overlap", "kind: overlap, how: left, left: {event: a, lifetime: {until: next}}", false},
	{"once", "kind: once, left: a", false},
	{"latest", "kind: latest, left: a", false},
	{name: customCase, oneLeft: true},
}

func TestReadsPerEventDoNotGrowWithTheTablesOrWithOneKey(t *testing.T) {
	for _, c := range planCases {
		for _, vacuumed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/vacuumed=%t", c.name, vacuumed), func(t *testing.T) {
				t.Parallel()
				f := newPlanFixture(t, c)
				if vacuumed {
					f.Exec("VACUUM ANALYZE")
				}
				// One lot for each probe to sweep.
				for range 3 {
					f.insert(probePairs)
					f.flush()
					f.now = f.now.Add(time.Hour)
				}
				f.now = f.now.Add(20*time.Hour + 30*time.Minute)
				f.hasHotLeft = false

				small := f.probe()
				f.insert(fillPairs)
				f.flush()
				f.compare("on plans made for empty tables", small, f.probe())
				if !vacuumed {
					f.Exec("ANALYZE")
					f.compare("after ANALYZE", small, f.probe())
				}
			})
		}
	}
}

// planFixture feeds a join through one connection, which keeps its plans as a worker's would.
type planFixture struct {
	*testing.T
	planCase
	testenv.DB
	join *procedures.Join

	log        []ingest.Stored
	now        time.Time
	pairs      int
	hasHotLeft bool
}

func newPlanFixture(t *testing.T, c planCase) *planFixture {
	f := &planFixture{T: t, planCase: c, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	url := testenv.Database(t)
	testjoin.Install(t, url, f.definition())
	f.DB = testenv.Session(t, url)
	f.Exec(noAutovacuum)
	joins, err := procedures.Load(t.Context(), f.Pool)
	testenv.Must(f, err)
	f.join = joins[0]
	return f
}

func (f *planFixture) definition() string {
	const common = "partitions: 1, ttl: {state: 24h, results: 1m}"
	if f.name != customCase {
		return fmt.Sprintf("%sjoins:\n  j: {right: b, key: [k], select: {k: l.k, l: l.v, r: r.v}, %s, %s}\n", planEvents, common, f.settings)
	}
	const dir = "../examples/custom/"
	example, err := os.ReadFile(dir + "joins.yaml")
	testenv.Must(f, err)
	events, _, _ := strings.Cut(string(example), "joins:")
	return fmt.Sprintf("%sjoins:\n  j: {kind: custom, sql: %stotals.sql, events: [order, payment], key: [order_id], changes: true, %s}\n",
		events, dir, common)
}

func isHot(pair int) bool { return pair%2 == 1 }

// add logs one row of a pair. Values rise with the pair, so the newest row holds its group's maximum.
func (f *planFixture) add(event string, pair int, op string, change int) {
	key := pair
	if isHot(pair) {
		key = hotKey
	}
	body := fmt.Appendf(nil, `{%s"id":%d,"k":%d,"t":%d,"v":%d}`, op, pair, key, 10*pair, 10*pair+change)
	if f.name == customCase {
		// Here values fall, since the example searches an order's payments when their maximum goes.
		event = map[string]string{"a": "order", "b": "payment"}[event]
		body = fmt.Appendf(nil, `{%s"order_id":"%d","payment_id":"%d","customer":"%d","amount":%d}`,
			op, key, pair, change, 1_000_000-10*pair+change)
	}
	f.log = append(f.log, ingest.Stored{
		Message: catalog.Message{Subject: "events." + event, Body: body}, Seq: uint64(len(f.log) + 1), StoredAt: f.now,
	})
}

// insert logs new pairs, some with the left row first and some with the right.
func (f *planFixture) insert(pairs int) {
	for range pairs {
		pair := f.pairs
		f.pairs++
		events := []string{"b", "a"}
		if f.oneLeft && isHot(pair) && f.hasHotLeft {
			events = events[:1]
		}
		if pair%3 == 0 {
			slices.Reverse(events)
		}
		for _, event := range events {
			f.add(event, pair, "", 0)
		}
		f.hasHotLeft = f.hasHotLeft || isHot(pair)
	}
}

// revisit logs a change to each of the newest pairs, but for the one row whose results are the hot key's whole history.
func (f *planFixture) revisit(op string, change int) {
	for pair := f.pairs - probePairs; pair < f.pairs; pair++ {
		f.add("b", pair, op, change)
		if !f.oneLeft || !isHot(pair) {
			f.add("a", pair, op, change)
		}
	}
}

func (f *planFixture) flush() {
	saved, err := f.join.Positions(f.Context(), 0)
	testenv.Must(f, err)
	testenv.Must(f, ingest.ApplyLog(f.Context(), f.join, 0, f.log[saved[0].Seq:], ingest.LogOptions{BatchSize: 400}))
	f.Exec(awaitOthers)
}

// reads counts what was read from one table or index.
type reads struct{ rows, pages float64 }

// site is a table or index in one step of a probe.
type site struct{ step, relation string }

// probe moves on an hour, so that one lot expires, and gives the reads per event of each sort of work.
func (f *planFixture) probe() map[site]reads {
	f.now = f.now.Add(time.Hour)
	// Rows expire in the first batch, and the second marks their dead index entries. Each row pays for that once.
	for range 2 {
		f.insert(probePairs)
		f.flush()
	}
	steps := []struct {
		name string
		do   func()
	}{
		{"inserts", func() { f.insert(probePairs); f.flush() }},
		{"corrections", func() { f.revisit("", -1); f.flush() }},
		{"deletes", func() { f.revisit(`"_op":"delete",`, 0); f.flush() }},
		{"a sweep", func() {
			swept, err := ttl.Drain(f.Context(), f.join, 2*probePairs)
			if err != nil || swept < probePairs/2 {
				f.Fatalf("swept %d rows: %v", swept, err)
			}
		}},
	}
	const events = 2 * probePairs
	perEvent := map[site]reads{}
	before := f.readsSoFar()
	for _, step := range steps {
		step.do()
		after := f.readsSoFar()
		for name, r := range after {
			perEvent[site{step.name, name}] = reads{(r.rows - before[name].rows) / events, (r.pages - before[name].pages) / events}
		}
		before = after
	}
	var rejected int
	testenv.Must(f, f.Pool.QueryRow(f.Context(), "SELECT rejected + ignored FROM pgjoin.ledger").Scan(&rejected))
	if rejected > 0 {
		f.Fatalf("%d events did not reach the join", rejected)
	}
	return perEvent
}

func (f *planFixture) readsSoFar() map[string]reads {
	f.Exec("SELECT pg_stat_force_next_flush()")
	all := map[string]reads{}
	var name string
	var r reads
	rows, _ := f.Pool.Query(f.Context(), readsQuery)
	_, err := pgx.ForEachRow(rows, []any{&name, &r.rows, &r.pages}, func() error { all[name] = r; return nil })
	testenv.Must(f, err)
	return all
}

func (f *planFixture) compare(when string, small, large map[site]reads) {
	var faults []string
	for at, now := range large {
		was := small[at]
		// An index that gains a level doubles the pages of a look-up.
		if now.rows > maxRows || now.rows > 1.5*was.rows+rowSlack || now.pages > 2*was.pages+pageSlack {
			faults = append(faults, fmt.Sprintf("%s, %s: %s gave %.1f rows and %.1f pages per event; when small, %.1f and %.1f",
				when, at.step, at.relation, now.rows, now.pages, was.rows, was.pages))
		}
	}
	slices.Sort(faults)
	for _, fault := range faults {
		f.Error(fault)
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(large)), func(r reads) bool { return r.rows > 0 }) {
		f.Error("the server counted no reads; it needs track_counts")
	}
}
