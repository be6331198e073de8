package generate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// action is what a migration does to a join. Its text goes into file names.
type action string

const (
	create action = "create"
	// alter leaves the tables alone, reshape makes new ones from the stored rows, and rebuild from the stream.
	alter    action = "alter"
	reshape  action = "reshape"
	rebuild  action = "rebuild"
	recreate action = "recreate"
	drop     action = "drop"
	// upgrade gives a join the latest generator's SQL for the definition that it has.
	upgrade action = "upgrade"
	// include copies pgjoin's own schema, and concerns no join.
	include action = "include"
)

// Change is what becomes of one join.
type Change struct {
	action   action
	from, to definition.Join
	// inPlace and replayed are the changed places in the definition, by what each alone would need.
	inPlace, replayed []string
	// obstacle says why a recreated join cannot be rebuilt beside the old one.
	obstacle string
	// versions are those that an upgrade starts from.
	versions catalog.Versions
	// purpose describes an include.
	purpose string
	// undoes marks a change of a down migration.
	undoes bool
}

func (c Change) join() string { return cmp.Or(c.to.Name, c.from.Name) }

// Rebuilds names the join that `pgjoin rebuild` has to finish after the migration, if any.
func (c Change) Rebuilds() (join string, needed bool) { return c.join(), c.action == rebuild }

// Upgrades reports whether the change comes from a newer pgjoin, and not from the definition.
func (c Change) Upgrades() bool { return c.action == upgrade }

// String describes the change in a line.
func (c Change) String() string {
	var reason string
	if len(c.replayed) > 0 {
		reason = ", for " + strings.Join(c.replayed, ", ")
	} else if len(c.inPlace) > 0 {
		reason = ", for " + strings.Join(c.inPlace, ", ")
	}
	switch c.action {
	case include:
		return c.purpose
	case upgrade:
		return c.describeUpgrade()
	case alter, reshape:
		return string(c.action) + " " + c.join() + " in place" + reason
	case recreate:
		return "drop " + c.join() + " and create it again" + reason + " (" + c.obstacle + ")"
	default:
		return string(c.action) + " " + c.join() + reason
	}
}

// Labels lists each changed place in the definition, after what that change alone would need.
func (c Change) Labels() []string {
	var lines []string
	for _, key := range c.replayed {
		lines = append(lines, "rebuild:  "+key)
	}
	for _, key := range c.inPlace {
		lines = append(lines, "in place: "+key)
	}
	return lines
}

// declaresEvents reports whether a path leads to the names of a source's events, which only tell a type that is
// ignored from one that is unknown.
func declaresEvents(p path) bool { return len(p) == 3 && p[0] == "sources" && p[2] == "events" }

// compare lists the changes between two sets of joins, each in dependency order. The forced joins are rebuilt.
func compare(from, to []definition.Join, forced ...string) ([]Change, error) {
	var changes []Change
	for _, join := range from {
		if _, kept := find(to, join.Name); !kept {
			changes = append(changes, Change{action: drop, from: join})
		}
	}
	for _, join := range to {
		old, existed := find(from, join.Name)
		if !existed {
			changes = append(changes, Change{action: create, to: join})
			continue
		}
		c := Change{from: old, to: join}
		if err := c.classify(feedKey(join.Name, from, to), slices.Contains(forced, join.Name)); err != nil {
			return nil, fmt.Errorf("joins.%s: %w", join.Name, err)
		}
		changes = append(changes, c)
	}
	settleChains(changes, to)
	return slices.DeleteFunc(changes, func(c Change) bool { return c.action == "" }), nil
}

// classify finds the least action that makes the change, and leaves it empty if nothing has changed.
func (c *Change) classify(feedKey string, forced bool) error {
	if kept := withoutNewColumns(c.from, c.to); !forced {
		if paths, err := differences(tablesOf(c.from), tablesOf(kept)); err != nil {
			return err
		} else if len(paths) == 0 {
			c.to = kept
		}
	}
	paths, err := differences(c.from, c.to)
	if err != nil {
		return err
	}
	structural, err := differences(tablesOf(c.from), tablesOf(c.to))
	if err != nil {
		return err
	}
	suffices := true
	if slices.ContainsFunc(structural, keepsRows) {
		shaped := c.from
		shaped.Select, shaped.Aggregates, shaped.Changes = c.to.Select, c.to.Aggregates, c.to.Changes
		// With other changes, the new expressions may not fit the old join at all.
		sql, err := procedures.Reshape(c.from, shaped)
		suffices = err == nil && sql != ""
	}
	for _, p := range paths {
		key, keys := definitionKey(c.to, p), &c.inPlace
		if p[0] == "changes" && c.from.Changes.Record != c.to.Changes.Record {
			key = feedKey
		}
		if slices.ContainsFunc(structural, p.overlaps) && (!keepsRows(p) || !suffices) {
			keys = &c.replayed
		}
		if !slices.Contains(*keys, key) {
			*keys = append(*keys, key)
		}
	}
	switch {
	case forced || len(c.replayed) > 0 || !suffices:
		c.replay()
	case len(structural) > 0:
		c.action = reshape
	case len(paths) > 0:
		c.action = alter
	}
	return nil
}

// keepsRows reports whether a change leaves the stored rows as they are.
func keepsRows(p path) bool {
	return p[0] == "select" || p[0] == "aggregates" || p[0] == "changes" || p[len(p)-1] == "id_scope" && p[len(p)-2] == "event"
}

// replay has the join filled from its stream: beside the old one if that can be done, and otherwise in its place.
func (c *Change) replay() {
	c.action = rebuild
	if c.obstacle = cmp.Or(obstacleIn(c.from), obstacleIn(c.to)); c.obstacle == "" &&
		c.from.Changes.Record && c.to.Changes.Record && c.from.Partitions != c.to.Partitions {
		c.obstacle = "its feed cannot go on with another number of partitions"
	}
	if c.obstacle != "" {
		c.action = recreate
	}
}

// obstacleIn says what keeps a join from changing places with another.
func obstacleIn(join definition.Join) string {
	name := regexp.QuoteMeta(join.Name)
	switch {
	case join.Changes.Record && (join.Kind == definition.Custom || !join.StoreResults && !join.DropResults):
		return "its feed cannot go on without stored results to compare"
	case regexp.MustCompile(`(?i)(^|[^\pL\pN_])` + name + `"?\.["\pL_]|'` + name + `'`).MatchString(join.SQL):
		return "its file names its own schema"
	}
	return ""
}

// feedKey says why a join's feed is turned on or off, since a chain does that without a word in the join itself.
func feedKey(name string, from, to []definition.Join) string {
	key := "joins." + name + ".changes"
	reads := func(j definition.Join) bool {
		return slices.ContainsFunc(j.Reads(), func(side definition.Side) bool { return side.Upstream.Join == name })
	}
	if i := slices.IndexFunc(to, reads); i >= 0 {
		return key + " (" + to[i].Name + " needs its feed from the start)"
	}
	if slices.ContainsFunc(from, reads) {
		return key + " (no join reads its feed now; changes: true keeps it as it is)"
	}
	return key
}

func find(joins []definition.Join, name string) (definition.Join, bool) {
	i := slices.IndexFunc(joins, func(j definition.Join) bool { return j.Name == name })
	if i < 0 {
		return definition.Join{}, false
	}
	return joins[i], true
}
