package session

import (
	"slices"
	"testing"
)

func TestAStreamGetsOnlyTheWidestOfItsSourcesSubjects(t *testing.T) {
	got := disjoint([]string{"shop.*.eu", "shop.>", "bank.*", "bank.>", "shop.>", "post.a", "post.b"})
	if want := []string{"bank.>", "post.a", "post.b", "shop.>"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
