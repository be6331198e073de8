//go:build unix

package faults

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const longEvents, longBacklog = 5_000_000, 100_000

func TestNoFaultLosesOrRepeatsAnEvent(t *testing.T) {
	t.Parallel()
	var events, backlog int64
	lease := "1s"
	if *long {
		events, backlog, lease = longEvents, longBacklog, "3s"
	}
	r := newRig(t, "--lease", lease)
	if *noCheck {
		r.removePositionCheck()
	}
	start, stopLoad := time.Now(), r.StartLoad(backlog)
	r.AwaitProgress()

	schedule, counts := r.schedule(), map[string]int{}
	for i, f := range schedule {
		due := events * int64(i+1) / int64(len(schedule))
		r.Await("more events", func() bool { return r.Published() >= due })
		t.Logf("%5.1fs, %d events: fault %d, %s", time.Since(start).Seconds(), r.Published(), i+1, f.name)
		f.inject(r)
		counts[f.name]++
		r.AwaitProgress()
	}
	stopLoad()
	r.AwaitEnd()
	ran := time.Since(start)
	r.verify()

	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%4d %s", counts[name], name)
	}
	t.Logf("seed %d: %d faults and %d events in %s", *seed, len(schedule), r.Published(), ran.Round(time.Second))
}

func (r *rig) schedule() (schedule []fault) {
	wanted, err := regexp.Compile(*only)
	testenv.Must(r.t, err)
	schedule = slices.Clone(faults)
	if *long {
		schedule = []fault{longLock}
		for _, f := range faults {
			schedule = append(schedule, slices.Repeat([]fault{f}, f.times)...)
		}
	}
	r.random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	return slices.DeleteFunc(schedule, func(f fault) bool { return !wanted.MatchString(f.name) })
}

func (r *rig) removePositionCheck() {
	const check = "AND epoch = _batch.from_epoch AND seq = _batch.from_seq"
	var function string
	testenv.Must(r.t, r.Pool.QueryRow(r.t.Context(), "SELECT pg_get_functiondef('pgjoin._open(text, integer, pgjoin._batch, bigint[], bigint[])'::regprocedure)").
		Scan(&function))
	if !strings.Contains(function, check) {
		r.t.Fatalf("pgjoin._open has no %q", check)
	}
	r.Exec(strings.Replace(function, check, "", 1))
}
