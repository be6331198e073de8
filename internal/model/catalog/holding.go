package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Role says what a Holding has.
type Role string

// The roles.
const (
	// Rows are those of an input, as they came.
	Rows    Role = "rows"
	Results Role = "results"
	Groups  Role = "groups"
	// Steps are any other rows of a query.
	Steps Role = "steps"
)

// Holding describes one of a join's tables, for an erasure and for a successor that starts from it.
type Holding struct {
	Table string `json:"table"`
	Role  Role   `json:"role"`
	// View is the one that shows its rows, if any.
	View string `json:"view,omitempty"`
	// Input and Route say whose Rows it has.
	Input int `json:"input,omitempty"`
	Route int `json:"route,omitempty"`
	// Names gives the user's names for each column. In a table of Rows, the first is that of the field.
	Names map[string][]string `json:"names,omitempty"`
	// Record is the column that has fields under their own names, and Aliases gives their names in the results.
	Record  string              `json:"record,omitempty"`
	Aliases map[string][]string `json:"aliases,omitempty"`
	// Derived has the names of each column of the Results that is worked out from these Rows alone. Number is the column that has the row's.
	Derived map[string][]string `json:"derived,omitempty"`
	Number  string              `json:"number,omitempty"`
	// Key says what the bytes of its column _key hold.
	Key []KeyPart `json:"key,omitempty"`

	// Outputs has a digest of the expression of each column of Results. AllPairs says that those show which rows had partners.
	Outputs  map[string]string `json:"outputs,omitempty"`
	AllPairs bool              `json:"all_pairs,omitempty"`
	// Forgets marks Rows that go once the clocks have passed them.
	Forgets bool `json:"forgets,omitempty"`

	// Node is the number of a query's. Retracts says that its apply can pass on the retraction of erased rows.
	Node     int  `json:"node,omitempty"`
	Retracts bool `json:"retracts,omitempty"`
}

// KeyPart is one value of a key, with the user's names for it. Its type is empty if only Postgres knows that.
type KeyPart struct {
	Type  string   `json:"type,omitempty"`
	Names []string `json:"names"`
}

// Seed says what a successor takes over from its join, in place of reading it again.
type Seed struct {
	// Inputs and Lanes have, for each of the successor's, the number of the join's, or -1 for one that is read from its start.
	Inputs, Lanes []int
	// Frozen says that results whose rows have expired can be taken over too.
	Frozen bool
}

// SeedFrom plans a successor's start from the rows that a join has stored. Its error says why those do not suffice.
func (s Spec) SeedFrom(old Spec) (seed Seed, err error) {
	seed.Frozen = slices.ContainsFunc(old.Holdings, func(h Holding) bool { return h.AllPairs })
	var causes []error
	for _, in := range s.Inputs {
		from, cause := old.shelved(in)
		seed.Inputs, causes = append(seed.Inputs, from), append(causes, cause)
		// A table is read again as it is now, and its rows then know of no expired partners.
		seed.Frozen = seed.Frozen && (from >= 0 || in.Event.Lasts() && !in.Routes[0].Outer)
	}
	for _, lane := range s.Lanes {
		from := slices.IndexFunc(old.Lanes, func(l Lane) bool { return old.nameOf(l) == s.nameOf(lane) })
		lacks := slices.IndexFunc(lane.Inputs, func(i int) bool { return seed.Inputs[i] < 0 })
		if lacks >= 0 {
			input := lane.Inputs[lacks]
			if lane.Source != "" && !s.SourceOf(lane).IsBucket() || slices.ContainsFunc(lane.Inputs, func(i int) bool { return seed.Inputs[i] >= 0 }) {
				return seed, causes[input]
			}
			from = -1
		} else if from < 0 {
			return seed, fmt.Errorf("the lanes of %s have changed", lane.Source)
		}
		seed.Lanes = append(seed.Lanes, from)
	}
	if slices.Max(seed.Inputs) < 0 {
		return seed, causes[0]
	}
	return seed, nil
}

func (s Spec) nameOf(lane Lane) string {
	source := s.SourceOf(lane)
	return fmt.Sprint(source.Stream, source.Split, lane.Subjects, lane.Upstream, lane.Mirror, lane.Partition)
}

// shelved finds the input whose stored rows are all that another needs.
func (s Spec) shelved(wanted Input) (int, error) {
	name := wanted.Event.Name
	i := slices.IndexFunc(s.Inputs, func(in Input) bool { return in.Event.Name == name })
	at := slices.IndexFunc(s.Holdings, func(h Holding) bool { return h.Role == Rows && h.Input == i })
	switch {
	case i < 0:
		return -1, fmt.Errorf("it has not read %s before", name)
	case wanted.Rows == "":
		return -1, fmt.Errorf("its results depend on more than the stored rows of %s", name)
	case s.Inputs[i].Rows != wanted.Rows:
		return -1, fmt.Errorf("it would store other rows of %s", name)
	case at < 0 && len(s.Inputs[i].Event.ID) > 0:
		return -1, fmt.Errorf("it has had no use for the rows of %s", name)
	case at < 0:
		return -1, fmt.Errorf("%s has no id, so its rows are not stored", name)
	}
	if wanted.Event.MayRename(s.Inputs[i].Event) && wanted.Upstream.Join == "" {
		return -1, fmt.Errorf("a field of %s may have been renamed", name)
	}
	var lacking []string
	for _, f := range wanted.Event.Fields {
		had, declared := s.Inputs[i].Event.Field(f.Name)
		if declared && had.Type != f.Type {
			return -1, fmt.Errorf("the type of %s.%s has changed", name, f.Name)
		}
		// A new field of a message is null in the stored rows, but another join has had its columns all along.
		if declared && slices.Contains(wanted.Uses, f.Name) && !s.Holdings[at].has(f.Name) || !declared && wanted.Upstream.Join != "" {
			lacking = append(lacking, f.Name)
		}
	}
	if lacking != nil {
		return -1, fmt.Errorf("the stored rows of %s lack %s", name, strings.Join(lacking, ", "))
	}
	return i, nil
}

func (h Holding) has(field string) bool {
	for _, names := range h.Names {
		if names[0] == field {
			return true
		}
	}
	return h.Record != ""
}

// HasName reports whether a value of the holding goes by a name, other than as a field of its Record.
func (h Holding) HasName(name string) bool {
	for _, names := range slices.Concat(slices.Collect(maps.Values(h.Names)), slices.Collect(maps.Values(h.Aliases)), slices.Collect(maps.Values(h.Derived))) {
		if slices.Contains(names, name) {
			return true
		}
	}
	return false
}

// IsNamed reports whether a field of an input has a name, or is shown under it.
func (s Spec) IsNamed(input int, field, name string) bool {
	for _, h := range s.Holdings {
		if h.Role != Rows || h.Input != input {
			continue
		}
		for _, names := range h.Names {
			if names[0] == field && slices.Contains(names, name) {
				return true
			}
		}
		if slices.Contains(h.Aliases[field], name) {
			return true
		}
	}
	return field == name
}
