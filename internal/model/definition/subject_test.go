package definition

import "testing"

func TestSubjectPatternsOverlapAndCover(t *testing.T) {
	for _, c := range []struct {
		a, b             string
		overlaps, covers bool
	}{
		{"a.>", "a.b.c", true, true},
		{"a.>", "a", false, false},
		{"a.*", "a.>", true, false},
		{"a.*", "a.*", true, true},
		{"a.b", "*.b", true, false},
		{"a.*", "a.b.c", false, false},
		{"a.b", "a.c", false, false},
	} {
		if Overlaps(c.a, c.b) != c.overlaps || Overlaps(c.b, c.a) != c.overlaps || Covers(c.a, c.b) != c.covers {
			t.Errorf("%+v does not hold", c)
		}
	}
}
