package e2e

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
	"github.com/pgjoin/pgjoin/internal/admin/erase"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
)

var plainly = setting{batchSize: 1000, partitions: 1}

// eachRandomJoin tries a few logs on one join of each kind for every check.
func eachRandomJoin(t *testing.T, test func(*testing.T, *randomJoin, []history)) {
	first, count := max(intFlag(t, "rapid.seed"), 1), (intFlag(t, "rapid.checks")+1)/2
	for i, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			for seed := first; seed < first+count; seed++ {
				t.Run(strconv.Itoa(seed), func(t *testing.T) {
					tr := rapid.Custom(func(r *rapid.T) trial { return drawTrial(dice{r, seed}, kind) }).Example(seed*len(kinds) + i)
					t.Logf("definition:\n%s", tr.join.yaml(1))
					var logs []history
					for _, run := range tr.runs[len(tr.runs)-bursts-3:][:4] {
						logs = append(logs, run.history)
					}
					test(t, tr.join, logs)
				})
			}
		})
	}
}

// lonelyRig has just the join with one partition, and a pool for commands.
func lonelyRig(t *testing.T, def *randomJoin) (*rig, testenv.DB, definition.Join) {
	url := testenv.Database(t)
	installed := testjoin.Install(t, url, def.yaml(1))
	db := testenv.Connect(t, url)
	r := &rig{ctx: t.Context(), pool: db.Pool, def: def}
	r.reload(t)
	return r, db, installed.Joins[0]
}

func (r *rig) reload(t *testing.T) {
	join, err := procedures.Find(r.ctx, r.pool, joinName(1))
	testenv.Must(t, err)
	r.joins = map[int]*procedures.Join{1: join}
}

func TestRandomJoinsGoOnFromTheirStoredRows(t *testing.T) {
	eachRandomJoin(t, func(t *testing.T, def *randomJoin, logs []history) {
		if def.QuietAfter.Valid && def.Delay.N > 0 {
			// The reference has no tick in the middle of the log.
			logs = nil
		}
		for _, h := range logs[:min(len(logs), 2)] {
			r, _, join := lonelyRig(t, def)
			seed, err := r.joins[1].Spec.SeedFrom(r.joins[1].Spec)
			if err != nil {
				testenv.WantError(t, err, "depend on more than the stored rows")
				return
			}
			half := h.first(len(h.messages) / 2)
			testenv.Must(t, r.apply(r.joins[1], half, plainly))
			text := r.sweep(r.joins[1], half)
			lost, err := r.joins[1].HasLostRows(r.ctx)
			testenv.Must(t, err)
			if lost && (!seed.Frozen || def.TTL.Results != ref.Forever && len(def.Aggregates) > 0) {
				// A rebuild would ask for --force.
				continue
			}
			testenv.Must(t, testjoin.Reseed(r.ctx, r.pool, join))
			r.reload(t)
			if text += r.sweep(r.joins[1], half); text == "" {
				text = r.advance(r.joins[1], h, plainly) + r.sweep(r.joins[1], h)
			}
			if text != "" {
				t.Fatalf("rebuilt after %d messages of the log\n%s%s", len(half.messages), def.transcript(h), text)
			}
		}
	})
}

func TestErasingFromRandomJoinsIsLikeDeleting(t *testing.T) {
	eachRandomJoin(t, func(t *testing.T, def *randomJoin, logs []history) {
		r, db, _ := lonelyRig(t, def)
		db.Exec(rewindSQL)
		views := testenv.Column[string](db, "SELECT 'SELECT v::text FROM p1.' || viewname || ' v ORDER BY 1' FROM pg_views WHERE schemaname = 'p1' AND viewname ~ '^(results|by_)'")
		shown := func() (text string) {
			for _, view := range views {
				text += view + "\n" + db.Query(view) + "\n"
			}
			return text
		}
		for _, h := range logs {
			// A delete of the left row of a one_to_many would take whichever row its key has.
			h.messages = slices.DeleteFunc(h.messages, func(m ref.Message) bool {
				return m.End || def.Kind == ref.OneToMany && m.Side == ref.Left && m.Fields["id"] == ref.Int(1)
			})
			db.Exec("SELECT rewind.run()")
			testenv.Must(t, r.apply(r.joins[1], h, plainly))
			text := r.sweep(r.joins[1], h)
			lost, err := r.joins[1].HasLostRows(r.ctx)
			testenv.Must(t, err)
			_, err = erase.Run(r.ctx, erase.Options{Erasure: procedures.Erasure{Field: "id", Value: "1"}, Pool: db.Pool, Meter: term.New(io.Discard)})
			testenv.Must(t, err)
			text += db.Query("SELECT labels FROM pgjoin._find_value('p1', 'id', '1')")
			if def.changes && def.storeResults && def.TTL.Results == ref.Forever {
				text += db.Query(`SELECT fields, sum(diff) FROM (SELECT fields, diff FROM p1.changes WHERE relation = 'results'
					UNION ALL SELECT to_jsonb(r), -1 FROM p1.results r) every GROUP BY 1 HAVING sum(diff) <> 0`)
			}
			if erasedRows := shown(); !lost && def.deletesPlainly() {
				db.Exec("SELECT rewind.run()")
				testenv.Must(t, r.apply(r.joins[1], h.withDeletesOf(ref.Int(1)), plainly))
				if deleted := shown(); deleted != erasedRows {
					text += fmt.Sprintf("erased:\n%sdeleted:\n%s", erasedRows, deleted)
				}
			}
			if text != "" {
				t.Fatalf("after the log\n%s%s", def.transcript(h), text)
			}
		}
	})
}

// deletesPlainly reports whether every row can be deleted, and its results then go.
func (j *randomJoin) deletesPlainly() bool {
	return j.Inputs[ref.Left].ID != nil && j.Inputs[ref.Right].ID != nil && j.Kind != ref.Once && j.Kind != ref.Latest &&
		(j.Kind != ref.AsOf || !j.Unrevised) && !j.Cutoff.Valid && !j.QuietAfter.Valid && j.TTL.Results == ref.Forever
}

// withDeletesOf ends a log with a delete for each row that has an id.
func (h history) withDeletesOf(id ref.Value) history {
	for _, m := range h.messages {
		if m.Fields["id"] == id {
			fields := ref.Fields{"id": id, "k": m.Fields["k"], "k2": m.Fields["k2"]}
			h.messages = append(slices.Clip(h.messages), ref.Message{Side: m.Side, Delete: true, Fields: fields, Stored: h.until})
		}
	}
	return h
}
