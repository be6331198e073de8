package files

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/publish"
)

func TestEveryMessageIsTracedToItsLine(t *testing.T) {
	sent := places{}
	defer sent.discard()
	// Every third line is followed by a blank one, and every tenth message is someone else's.
	place := func(seq uint64) publish.Place {
		return publish.Place{File: []string{"a", "b"}[seq/500], Line: int(seq + seq/3)}
	}
	for seq := range uint64(1000) {
		if seq%10 != 0 {
			sent.add("S", seq, place(seq))
		}
	}
	for seq := range uint64(1001) {
		if got, found, err := sent.find("S", seq); err != nil || found != (seq%10 != 0) || found && got != place(seq) {
			t.Fatalf("message %d: %v, %v, %v", seq, got, found, err)
		}
	}
}
