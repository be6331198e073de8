package ingest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func stored(seq int, event, body string) Stored {
	return Stored{
		Message: catalog.Message{Subject: "shop." + event, Body: []byte(body)},
		Seq:     uint64(seq), StoredAt: start.Add(time.Duration(seq) * time.Second),
	}
}

func TestAnInterruptedLogGoesOnWhereEachPartitionStood(t *testing.T) {
	f := newFixture(t, shop)
	var log []Stored
	for id := 1; id <= 30; id++ {
		log = append(log, stored(2*id-1, "order", order(id)), stored(2*id, "payment", payment(id, id%7)))
	}
	interrupted := errors.New("interrupted")
	err := ApplyLog(t.Context(), f.join(), 0, log, LogOptions{BatchSize: 5, AfterBatch: func(int) error { return interrupted }})
	if !errors.Is(err, interrupted) {
		t.Fatalf("ApplyLog returned %v", err)
	}
	f.expect(`SELECT read FROM pgjoin.ledger`, "(5)")

	for range 2 {
		testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log, LogOptions{BatchSize: 7, Until: start.Add(time.Hour), Final: true}))
		f.expect(ledger, "(60,56,0,4)")
		f.expect(`SELECT seq FROM pgjoin._dead_letters WHERE reason = 'failed' ORDER BY 1`, "(14) (28) (42) (56)")
		f.expect(`SELECT position, stream_time = '2030-01-01 01:00+00' FROM pgjoin.lanes`, "(60,t)")
	}
	if err := ApplyLog(t.Context(), f.join(), 0, []Stored{log[1], log[0]}, LogOptions{}); err == nil {
		t.Error("a log out of order was accepted")
	}
}

func routerOf(t *testing.T, saved []catalog.Position, change func(*catalog.Spec)) *router {
	def, err := definition.Parse("joins.yaml", []byte(strings.ReplaceAll(shop, "NAME", "shop")))
	testenv.Must(t, err)
	join := &procedures.Join{Spec: procedures.Spec(def.Joins[0])}
	change(&join.Spec)
	r, err := newRouter(join, 0, saved)
	testenv.Must(t, err)
	return r
}

func TestAnEventWithTwoKeysGoesOnceToEachOfTheirPartitions(t *testing.T) {
	r := routerOf(t, make([]catalog.Position, 3), func(spec *catalog.Spec) {
		spec.Inputs[1].Routes = append(spec.Inputs[1].Routes, catalog.Route{Key: []string{"parts"}})
	})
	const events = 20
	for seq := 1; seq <= events; seq++ {
		r.add(stored(seq, "payment", payment(seq, 100+seq)))
	}
	var keys [2]int
	var counted, copies int
	for partition, staged := range r.staged {
		for _, it := range staged.unpack(nil, r.at) {
			for side, key := range it.event.Keys {
				if key != nil && decode.Partition(key, 3) != partition {
					t.Errorf("partition %d got another's key with message %d", partition, it.event.Seq)
				}
				if key != nil {
					keys[side]++
				}
			}
			if it.event.Copy {
				copies++
			} else {
				counted++
			}
		}
	}
	if keys != [2]int{events, events} || counted != events || copies == 0 || copies == events {
		t.Errorf("%v keys, %d events counted and %d copies", keys, counted, copies)
	}
}

func TestStreamTimeNeverFallsAndKeepsAnAdvanceThatAnyPartitionSaved(t *testing.T) {
	advanced := start.Add(3500 * time.Millisecond)
	r := routerOf(t, []catalog.Position{{}, {Seq: 2, StreamTime: advanced}}, func(*catalog.Spec) {})
	for seq := 1; seq <= 4; seq++ {
		r.add(stored(seq, "order", "bad"))
	}
	var got []string
	for partition, staged := range r.staged {
		for _, it := range staged.unpack(nil, r.at) {
			got = append(got, fmt.Sprintf("%d:%d@%s", partition, it.event.Seq, it.event.At.Sub(start)))
		}
	}
	if got, want := strings.Join(got, " "), "0:2@2s 0:4@4s 1:3@3.5s"; got != want {
		t.Errorf("staged %s, want %s", got, want)
	}
}
