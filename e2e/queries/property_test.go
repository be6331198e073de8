package queries

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/erase"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
)

var (
	firstQuery = flag.Int("queries.first", 0, "the seed of the first random query")
	queryCount = flag.Int("queries.count", 20, "how many random queries to try")
)

const queriesToADatabase, logLength = 10, 140

// trial is a random query, which is run at two batch sizes.
type trial struct {
	seed       int
	sql        string
	partitions int
	feed       bool
}

func (tr trial) yaml(name string) string {
	return fmt.Sprintf("  %s:\n    partitions: %d\n    changes: %t\n    query: %q\n", name, tr.partitions, tr.feed, tr.sql)
}

func (tr trial) name(batchSize int) string { return fmt.Sprintf("q%d_by_%d", tr.seed, batchSize) }

func (tr trial) batchSizes() []int { return []int{1 + tr.seed%3, []int{8, 20, 1000}[tr.seed/3%3]} }

func drawTrial(seed int) (trial, error) {
	a := &author{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
	tr := trial{seed: seed, sql: a.query(3).sql, partitions: oneOf(a.Rand, 1, 2, 3, 3)}
	def, err := definition.Parse("joins.yaml", []byte(randomEvents+"joins:\n"+tr.yaml("q")))
	if err != nil {
		return tr, err
	}
	plan, err := def.Joins[0].Plan()
	tr.feed = err == nil && len(plan.OnRead) == 0 && a.chance(30)
	return tr, err
}

// `-queries.first 17 -queries.count 1` repeats the query q17.
func TestRandomQueriesGiveWhatPostgreSQLGives(t *testing.T) {
	var refused, filled atomic.Int64
	t.Cleanup(func() {
		t.Logf("of %d queries, %d were refused, and %d had rows", *queryCount, refused.Load(), filled.Load())
		if int(refused.Load()) > max(*queryCount/20, 1) || int(filled.Load()) < *queryCount/2 {
			t.Error("too few queries were put to the test")
		}
	})
	for first, end := *firstQuery, *firstQuery+*queryCount; first < end; {
		start, next := first, min(end, first/queriesToADatabase*queriesToADatabase+queriesToADatabase)
		first = next
		t.Run(fmt.Sprint(start), func(t *testing.T) {
			t.Parallel()
			var trials []trial
			for seed := start; seed < next; seed++ {
				if tr, err := drawTrial(seed); err == nil {
					trials = append(trials, tr)
				} else {
					refused.Add(1)
					t.Logf("q%d: %s\n%v", seed, tr.sql, err)
				}
			}
			filled.Add(int64(runTrials(t, trials, start/queriesToADatabase)))
		})
	}
}

// runTrials counts the queries that had rows.
func runTrials(t *testing.T, trials []trial, seed int) int {
	yaml, url := randomEvents+"joins:\n", testenv.Database(t)
	db := testenv.Session(t, url)
	db.Exec(`SET timezone = 'UTC'; SET jit = off;
		CREATE TABLE a (id bigint PRIMARY KEY, k bigint, g text, x numeric, at timestamptz);
		CREATE TABLE b (k bigint, n bigint, g text, x numeric, v bigint, at timestamptz);
		CREATE TABLE c (k bigint, g text, x numeric, at timestamptz, items jsonb);
		CREATE TABLE d (g text, k numeric, x bigint, ok boolean)`)
	for _, tr := range trials {
		for _, size := range tr.batchSizes() {
			yaml += tr.yaml(tr.name(size))
		}
	}
	def, err := testjoin.TryInstall(t.Context(), url, yaml)
	if err != nil && len(trials) == 1 {
		t.Errorf("q%d: %v\n%s", trials[0].seed, err, trials[0].sql)
		return 0
	} else if err != nil {
		return runTrials(t, trials[:len(trials)/2], seed) + runTrials(t, trials[len(trials)/2:], seed)
	}

	h, filled := newHistory(uint64(seed)), map[int]bool{}
	for _, length := range []int{0, 30, 85, logLength} {
		for len(h.log) < length {
			h.add()
		}
		for event, rows := range h.live {
			all, err := json.Marshal(append([]fields{}, slices.Collect(maps.Values(rows))...))
			testenv.Must(t, err)
			db.Exec(fmt.Sprintf("DELETE FROM %s; INSERT INTO %[1]s SELECT * FROM jsonb_populate_recordset(NULL::%[1]s, '%s')", event, all))
		}
		trials = slices.DeleteFunc(trials, func(tr trial) bool {
			return slices.ContainsFunc(tr.batchSizes(), func(size int) bool {
				rows, err := check(t.Context(), db, tr, size, h)
				if filled[tr.seed] = filled[tr.seed] || rows; err != nil {
					t.Errorf("%s, after %d messages: %v\n%s", tr.name(size), length, err, tr.sql)
				}
				return err != nil
			})
		})
		if length == 85 {
			reseed(t, db, def, trials)
		}
	}
	checkErasure(t, db, trials, h)
	maps.DeleteFunc(filled, func(_ int, rows bool) bool { return !rows })
	return len(filled)
}

// reseed rebuilds one copy of each query from its stored rows, if it stores them all.
func reseed(t *testing.T, db testenv.DB, def *definition.File, trials []trial) {
	pool := testenv.Connect(t, db.URL).Pool
	for _, join := range def.Joins {
		_, unstored := procedures.Spec(join).SeedFrom(procedures.Spec(join))
		if slices.ContainsFunc(trials, func(tr trial) bool { return tr.name(tr.batchSizes()[1]) == join.Name }) && unstored == nil {
			if err := testjoin.Reseed(t.Context(), pool, join); err != nil {
				t.Fatalf("%s: %v\n%s", join.Name, err, join.Query)
			}
		}
	}
}

// checkErasure erases by a field that only a has, and by one that c has too.
func checkErasure(t *testing.T, db testenv.DB, trials []trial, h *history) {
	for _, erasure := range []procedures.Erasure{{Field: "id", Value: "3"}, {Field: "g", Value: "b"}} {
		_, err := erase.Run(t.Context(), erase.Options{Erasure: erasure, Pool: testenv.Connect(t, db.URL).Pool, Meter: term.New(io.Discard)})
		if err != nil && !strings.Contains(err.Error(), "no join has a field") {
			t.Fatal(err)
		}
	}
	db.Exec("DELETE FROM a WHERE id = 3 OR g = 'b'; DELETE FROM b WHERE g = 'b'; DELETE FROM d WHERE g = 'b'")
	for _, tr := range trials {
		name := tr.name(tr.batchSizes()[0])
		if db.Number(`SELECT count(*) FROM pgjoin._joins WHERE spec @? '$.inputs[*].event ? (@.name == "c")' AND name = '`+name+"'") > 0 {
			continue
		}
		if _, err := check(t.Context(), db, tr, tr.batchSizes()[0], h); err != nil {
			t.Errorf("%s, after an erasure: %v\n%s", name, err, tr.sql)
		}
	}
}

// check brings a query up to the end of the log, and compares.
func check(ctx context.Context, db testenv.DB, tr trial, batchSize int, h *history) (hasRows bool, err error) {
	name := tr.name(batchSize)
	join, err := procedures.Find(ctx, db.Pool, name)
	if err == nil {
		err = ingest.ApplyLog(ctx, join, 0, h.log, ingest.LogOptions{BatchSize: batchSize, Until: h.now()})
	}
	if err != nil {
		return false, err
	}
	faults := []string{
		difference(db, asOf(tr.sql, h.now()), "TABLE "+name+".results"),
		db.Query("SELECT detail FROM " + name + ".dead_letters LIMIT 1"),
		db.Query(fmt.Sprintf("SELECT 'the ledger has read ' || read FROM pgjoin.ledger WHERE join_name = '%s' AND read <> %d", name, len(h.log))),
	}
	if len(h.log) == logLength {
		checks, err := join.Verify(ctx)
		if err != nil || slices.ContainsFunc(checks, func(c procedures.Check) bool { return len(c.Rows) > 0 }) {
			return false, errors.Join(err, fmt.Errorf("verify found %v", checks))
		}
		db.Exec("SELECT FROM pgjoin.explain('" + name + "', '1')")
	}
	if tr.feed {
		faults = append(faults, difference(db, "SELECT to_jsonb(r) FROM (TABLE "+name+".results OFFSET 0) r UNION ALL SELECT fields FROM "+name+".changes WHERE diff < 0",
			"SELECT fields FROM "+name+".changes WHERE diff > 0"))
	}
	if fault := strings.Join(faults, ""); fault != "" {
		return false, fmt.Errorf("%s", fault)
	}
	return db.Number("SELECT count(*) FROM "+name+".results") > 0, nil
}

// asOf gives a query with a time in the place of now().
func asOf(sql string, at time.Time) string {
	now := "timestamptz '" + at.Format(time.RFC3339) + "'"
	return strings.NewReplacer("now()", now, "current_date", "("+now+")::date").Replace(sql)
}

// difference lists a few of the rows in which two queries differ.
func difference(db testenv.DB, want, got string) string {
	return db.Query(fmt.Sprintf(`WITH want AS (%s), got AS (%s)
		(SELECT 'missing ' || r::text FROM (TABLE want EXCEPT ALL TABLE got) r LIMIT 4) UNION ALL
		(SELECT 'unexpected ' || r::text FROM (TABLE got EXCEPT ALL TABLE want) r LIMIT 4)`, want, got))
}
