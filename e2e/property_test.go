package e2e

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"pgregory.net/rapid"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

const (
	joinsPerCheck = 2
	// Each join gets this many logs in every setting, and more in the cheapest.
	fullLogs, quickLogs, bursts = 1, 8, 3
)

var (
	kinds      = []ref.Kind{ref.Equi, ref.OneToMany, ref.Interval, ref.AsOf, ref.Overlap, ref.Once, ref.Latest}
	batchSizes = []int{1, 7, 1000}
	logStart   = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

	//go:embed testdata/rewind.sql
	rewindSQL string
)

// A subtest is named for its seed, so `-run RandomJoins/asof/^17$ -rapid.seed 17` repeats one.
func TestRandomJoinsEqualTheReference(t *testing.T) {
	first, count := intFlag(t, "rapid.seed"), intFlag(t, "rapid.checks")*joinsPerCheck
	if first == 0 {
		first = int(time.Now().Unix() % 1e9)
	}
	for i, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			for seed := first; seed < first+count; seed++ {
				t.Run(strconv.Itoa(seed), func(t *testing.T) {
					trials := rapid.Custom(func(r *rapid.T) trial { return drawTrial(dice{r, seed}, kind) })
					trials.Example(seed*len(kinds) + i).check(t)
				})
			}
		})
	}
}

func intFlag(t *testing.T, name string) int {
	n, err := strconv.Atoi(flag.Lookup(name).Value.String())
	testenv.Must(t, err)
	return n
}

// trial is a definition and the runs to try on it.
type trial struct {
	join *randomJoin
	runs []run
}

type run struct {
	history
	setting
}

// setting is a way to run a log. None may change what comes of it.
type setting struct {
	batchSize, partitions int
	sweepOften            bool
	// lookEvery, unless 0, stops after so many messages to compare, since a later message can hide a wrong answer.
	lookEvery int
}

func drawTrial(d dice, kind ref.Kind) trial {
	tr := trial{join: drawJoin(d, kind)}
	counts := tr.join.partitionCounts()
	for log := range fullLogs {
		h := drawHistory(d, tr.join)
		for i, size := range batchSizes {
			for k, partitions := range counts {
				s := setting{batchSize: size, partitions: partitions, sweepOften: (d.seed+log+i+k)%2 == 1}
				if partitions == 1 && size < len(h.messages) {
					s.lookEvery = size
				}
				tr.runs = append(tr.runs, run{h, s})
			}
		}
	}
	for log := range quickLogs {
		s := setting{batchSize: 1000, partitions: 1, sweepOften: log%2 == 1, lookEvery: pick(d, 0, 4, 9)}
		tr.runs = append(tr.runs, run{drawHistory(d, tr.join), s})
	}
	for range bursts {
		tr.runs = append(tr.runs, run{drawBurst(d, tr.join), setting{batchSize: 1000, partitions: 1}})
	}
	// A look is a tick, at which a quiet clock releases rows sooner than it does in the reference.
	for i := range tr.runs {
		if tr.join.QuietAfter.Valid && tr.join.Delay.N > 0 && min(tr.join.TTL.Pending, tr.join.TTL.State) < time.Hour {
			tr.runs[i].lookEvery = 0
		}
	}
	return tr
}

func (tr trial) check(t *testing.T) {
	t.Logf("definition:\n%s", tr.join.yaml(1))
	rig := newRig(t, tr.join)
	for _, run := range tr.runs {
		if rig.disagreement(run.history, run.setting) == "" {
			rig.checkExplain(t, run.setting)
			continue
		}
		h, s := rig.simplify(run)
		t.Fatalf("with %+v and the log\n%s%s", s, tr.join.transcript(h), rig.disagreement(h, s))
	}
}

// rig is a database that holds a random join once for each count of partitions.
type rig struct {
	ctx   context.Context
	pool  *pgxpool.Pool
	def   *randomJoin
	joins map[int]*procedures.Join
}

func newRig(t testing.TB, def *randomJoin) *rig {
	url := testenv.Database(t)
	testjoin.Install(t, url, def.yaml(def.partitionCounts()...))

	config, err := pgxpool.ParseConfig(url)
	testenv.Must(t, err)
	// Each connection would plan every function again.
	config.MaxConns = 1
	config.ConnConfig.RuntimeParams["synchronous_commit"] = "off"
	r := &rig{ctx: t.Context(), def: def, joins: map[int]*procedures.Join{}}
	r.pool, err = pgxpool.NewWithConfig(r.ctx, config)
	testenv.Must(t, err)
	t.Cleanup(r.pool.Close)

	_, err = r.pool.Exec(r.ctx, rewindSQL)
	testenv.Must(t, err)
	joins, err := procedures.Load(r.ctx, r.pool)
	testenv.Must(t, err)
	for _, join := range joins {
		r.joins[join.Spec.Partitions] = join
	}
	return r
}

// simplify finds a short log and a plain setting that fail as a run does.
func (r *rig) simplify(failed run) (history, setting) {
	h, s := failed.history, failed.setting
	for _, plain := range []setting{{batchSize: 1, partitions: 1, lookEvery: 1}, {batchSize: 1000, partitions: 1}} {
		if r.disagreement(h, plain) != "" {
			s = plain
			break
		}
	}
	return h.shorten(func(shorter history) bool { return r.disagreement(shorter, s) != "" }), s
}

// disagreement runs a history from empty tables. It is empty if Postgres does as the reference does.
func (r *rig) disagreement(h history, s setting) string {
	join := r.joins[s.partitions]
	if _, err := r.pool.Exec(r.ctx, "SELECT rewind.run()"); err != nil {
		return "emptying the tables fails: " + err.Error()
	}
	for n := s.lookEvery; n > 0 && n < len(h.messages); n += s.lookEvery {
		text := r.advance(join, h.first(n), s)
		// Large batches give the sweeper few passes, so here it gets to finish.
		if text == "" && s.sweepOften && s.batchSize > s.lookEvery {
			text = r.sweep(join, h.first(n))
		}
		if text != "" {
			return fmt.Sprintf("after %d messages:\n%s", n, text)
		}
	}
	if text := r.advance(join, h, s); text != "" {
		return "before the last sweep:\n" + text
	}
	return r.sweep(join, h)
}

// sweep lets the sweeper catch up, and compares every view.
func (r *rig) sweep(join *procedures.Join, h history) string {
	if _, err := ttl.Drain(r.ctx, join, ttl.DefaultLimit); err != nil {
		return "a full sweep fails: " + err.Error()
	}
	if text := r.compare(checkedViews(r.def, join.Name, h)); text != "" {
		return "after a full sweep:\n" + text
	}
	return ""
}

// advance applies what a join lacks of a history, and compares the views that need no sweep.
func (r *rig) advance(join *procedures.Join, h history, s setting) string {
	if err := r.apply(join, h, s); err != nil {
		return "applying it fails: " + err.Error()
	}
	return r.compare(slices.DeleteFunc(checkedViews(r.def, join.Name, h), func(v view) bool { return v.swept }))
}

func (r *rig) apply(join *procedures.Join, h history, s setting) error {
	options := ingest.LogOptions{BatchSize: s.batchSize}
	// A quiet clock follows a message at the next tick, even if no stream time has passed.
	if h.until > h.messages[len(h.messages)-1].Stored || r.def.QuietAfter.Valid {
		options.Until = logStart.Add(h.until)
	}
	var log []ingest.Stored
	for i, m := range h.messages {
		if m.End {
			options.Until, options.Final = logStart.Add(h.until), true
			break
		}
		subject, body := r.def.wire(m)
		log = append(log, ingest.Stored{
			Message:  catalog.Message{Subject: subject, Body: []byte(body)},
			Seq:      uint64(i + 1),
			StoredAt: logStart.Add(m.Stored),
		})
	}
	if s.sweepOften {
		options.AfterBatch = func(partition int) error {
			// A small limit leaves some sweeps half done.
			_, err := join.Sweep(r.ctx, partition, 2)
			return err
		}
	}
	return ingest.ApplyLog(r.ctx, join, 0, log, options)
}

func (r *rig) compare(views []view) string {
	var text string
	for _, v := range views {
		difference, err := v.difference(r.ctx, r.pool)
		if err != nil {
			return err.Error()
		}
		text += difference
	}
	return text
}
