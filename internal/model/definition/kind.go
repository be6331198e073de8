package definition

import "slices"

// Kind says how a join's rows are paired.
type Kind string

// The kinds.
const (
	Equi      Kind = "equi"
	OneToMany Kind = "one_to_many"
	Interval  Kind = "interval"
	AsOf      Kind = "asof"
	Overlap   Kind = "overlap"
	Once      Kind = "once"
	Latest    Kind = "latest"
	Custom    Kind = "custom"
	// Query is the kind of a join that has a query in place of a kind.
	Query Kind = "query"
)

// Options are the settings that belong to one kind. Each must be left out of the JSON while it has its default, or every
// join that was generated without it would seem to have changed.
type Options struct {
	// Low and High are `between`.
	Low  Ticks `json:"low,omitempty"`
	High Ticks `json:"high,omitempty"`

	Direction Direction `json:"direction,omitempty"`
	Tolerance *Ticks    `json:"tolerance,omitempty"`
	// Inexact is `exact: false`, Unrevised `revise: false` and StreamScope `scope: stream`.
	Inexact     bool `json:"inexact,omitempty"`
	Unrevised   bool `json:"unrevised,omitempty"`
	StreamScope bool `json:"stream_scope,omitempty"`
}

// OptionKeys gives the key in the definition file for each name in the JSON of Options that differs from it.
var OptionKeys = map[string]string{"low": "between", "high": "between", "inexact": "exact", "unrevised": "revise", "stream_scope": "scope"}

// Direction is where an asof join looks for its right row.
type Direction string

// The directions.
const (
	Backward Direction = "backward"
	Forward  Direction = "forward"
	Nearest  Direction = "nearest"
)

// rules say what a definition may hold for a kind, and read the kind's own keys.
type rules struct {
	kind Kind
	// keys and sideKeys are those that no other kind takes.
	keys, sideKeys []string
	// read takes the keys that are not spans of event time, and readTimes those that are. A kind that has readTimes always
	// uses event time.
	read      func(j *Join, o object)
	readTimes func(j *Join, o object, t *timeline, left, right *declaredSide)

	// keyedLeft makes the key a left row's identity, and rankedRight lets a version decide between right rows of one time.
	// Either gives a version a use without an id.
	keyedLeft, rankedRight bool
	// leftOuterOnly says that an unmatched right row is never a result.
	leftOuterOnly bool
	// recomputable says that an old result can be worked out again, and so need not be stored.
	recomputable bool
	// byArrival says that results depend on the order of arrival, and decidedAtOnce that no left row waits for a partner.
	byArrival, decidedAtOnce bool
	// spanColumns are those that a result has besides its rows' fields.
	spanColumns []string
}

var kinds = []rules{
	{kind: Equi, recomputable: true},
	{kind: OneToMany, recomputable: true, keyedLeft: true},
	{kind: Interval, keys: []string{"between"}, readTimes: readIntervalTimes},
	{
		kind: AsOf, keys: []string{"direction", "tolerance", "exact", "revise"}, read: readAsOf, readTimes: readAsOfTimes,
		leftOuterOnly: true, rankedRight: true,
	},
	{kind: Overlap, sideKeys: []string{"lifetime"}, readTimes: readOverlapTimes, leftOuterOnly: true, spanColumns: []string{"valid_from", "valid_to"}},
	{kind: Once, byArrival: true},
	{kind: Latest, keys: []string{"scope"}, read: readLatest, leftOuterOnly: true, byArrival: true, decidedAtOnce: true},
	{kind: Custom, keys: []string{"sql", "events"}},
}

func readIntervalTimes(j *Join, o object, t *timeline, _, _ *declaredSide) {
	j.Low, j.High = t.between(o.need("between", "give the window as [low, high], added to the left row's time"))
}

func readAsOf(j *Join, o object) {
	j.Direction = choice(o.get("direction"), Backward, Backward, Forward, Nearest)
	j.Inexact, j.Unrevised = !o.get("exact").boolean(true), !o.get("revise").boolean(true)
}

func readAsOfTimes(j *Join, o object, t *timeline, _, _ *declaredSide) {
	if j.Tolerance = t.length(o.get("tolerance")); j.Tolerance != nil {
		t.checkKept(o.get("tolerance"), *j.Tolerance)
	}
}

func readOverlapTimes(_ *Join, _ object, t *timeline, left, right *declaredSide) {
	left.Lifetime, right.Lifetime = t.lifetime(left), t.lifetime(right)
}

func readLatest(j *Join, o object) {
	j.StreamScope = choice(o.get("scope"), "key", "key", "stream") == "stream"
}

// rules are empty for a kind that is missing or misspelt.
func (k Kind) rules() rules {
	if i := slices.IndexFunc(kinds, func(r rules) bool { return r.kind == k }); i >= 0 {
		return kinds[i]
	}
	return rules{}
}

func kindNames() (names []Kind) {
	for _, r := range kinds {
		names = append(names, r.kind)
	}
	return names
}

// withKindKeys adds to the keys of a join, or of a side, those of every kind.
func withKindKeys(of func(rules) []string, keys ...string) []string {
	for _, r := range kinds {
		keys = append(keys, of(r)...)
	}
	return keys
}

// refuseForeignKeys reports the keys of a join, or of a side, that belong to another kind.
func (k Kind) refuseForeignKeys(o object, of func(rules) []string) {
	for _, owner := range kinds {
		for _, key := range of(owner) {
			if v := o.get(key); v.present() && k != owner.kind && k != "" {
				v.failKey("belongs to kind: %s, not %s; remove it or change the kind", owner.kind, k)
			}
		}
	}
}

func (r rules) ofJoin() []string { return r.keys }

func (r rules) ofSide() []string { return r.sideKeys }
