package ingest

import (
	"slices"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestTheFirstHalfOfAnUpdateIsCountedWhereItWouldBeApplied(t *testing.T) {
	const partitions = 8
	partitionOf := func(seq uint64, isUpdate bool) int {
		r := &router{partitioning: decode.PartitioningOf(catalog.Spec{Partitions: partitions}),
			saved: make([]catalog.Position, partitions), staged: make([]pack, partitions)}
		r.elsewhere.Store(&quiet{})
		row := procedures.FeedRow{Seq: seq, Wanted: true}
		row.Event.Delete, row.Event.Keys[0] = true, []byte("key")
		r.add(new(feedReading).message(&row, isUpdate))
		return slices.IndexFunc(r.staged, func(p pack) bool { return p.len() == 1 && p.slots[0].ignored == isUpdate })
	}
	for seq := uint64(1); seq <= partitions; seq++ {
		if ignored, applied := partitionOf(seq, true), partitionOf(seq, false); ignored != applied || applied < 0 {
			t.Errorf("row %d is ignored in partition %d, and applied in %d", seq, ignored, applied)
		}
	}
}
