package ingest

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

func TestAPackGivesBackItsItemsWhereverItIsCut(t *testing.T) {
	like := catalog.Position{Epoch: 3, Clocks: [2]int64{-1, -2}}
	part := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 1, 5))
	moment := rapid.Map(rapid.Int64Range(0, 1<<52), time.UnixMicro)
	items := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) item {
		it := item{whole: rapid.Bool().Draw(t, "whole"), ignored: rapid.Bool().Draw(t, "ignored"), after: like}
		e := &it.event
		e.Seq, e.At, e.Clocks = rapid.Uint64().Draw(t, "seq"), moment.Draw(t, "at"), like.Clocks
		e.Input, e.Delete, e.Copy = rapid.IntRange(0, 2).Draw(t, "input"), rapid.Bool().Draw(t, "delete"), rapid.Bool().Draw(t, "copy")
		for _, bytes := range partsOf(&e.Event) {
			*bytes = part.Draw(t, "part")
		}
		it.after.Seq, it.after.StoredAt, it.after.StreamTime = e.Seq, moment.Draw(t, "stored"), moment.Draw(t, "stream time")
		return it
	}), 1, 12)

	rapid.Check(t, func(t *rapid.T) {
		want, p, bytes := items.Draw(t, "items"), new(pack), 0
		for i := range want {
			bytes += p.add(&want[i])
		}
		limit := rapid.IntRange(1, 12).Draw(t, "limit")
		rest := p.cut(limit, rapid.IntRange(1, 2*bytes).Draw(t, "bytes"))
		if p.len() == 0 || p.len() > limit || p.bytes+rest.bytes != bytes || p.messages+rest.messages != len(want) {
			t.Fatalf("a limit of %d cuts %d bytes into %+v and %+v", limit, bytes, p, rest)
		}
		if got := rest.unpack(p.unpack(nil, like), like); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
