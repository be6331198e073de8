package catalog

import "fmt"

// SpecVersion is the newest form of Spec. A worker refuses a later one, which may hold settings that it would ignore.
const SpecVersion = 1

// Versions say which generator made a join. Each number only ever rises.
type Versions struct {
	// Functions covers the generated functions and views, which an upgrade replaces in place.
	Functions int `json:"functions"`
	// Layout covers the tables, whose rows an upgrade converts.
	Layout int `json:"layout"`
	// Wire is the form in which the functions take a batch.
	Wire int `json:"wire"`
}

// OrFirst fills in the versions of the first release, which recorded none.
func (v Versions) OrFirst() Versions {
	return Versions{max(v.Functions, 1), max(v.Layout, 1), max(v.Wire, 1)}
}

// Exceeds reports whether any of the versions is later than the other's.
func (v Versions) Exceeds(other Versions) bool {
	return v.Functions > other.Functions || v.Layout > other.Layout || v.Wire > other.Wire
}

func (v Versions) String() string {
	return fmt.Sprintf("functions %d, layout %d, wire %d", v.Functions, v.Layout, v.Wire)
}
