package generate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// action is what a migration does to a join. Its text goes into file names.
type action string

const (
	create action = "create"
	// alter keeps the tables, reshape makes new ones from the stored rows, and rebuild has a successor filled beside the join.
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
	// recodes says that an alter needs more than a new spec.
	recodes bool
	// seeded says that a rebuild can start from the stored rows. Otherwise unseeded may say why not.
	seeded   bool
	unseeded string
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
	case rebuild:
		if c.seeded {
			return "rebuild " + c.join() + reason + " (from its stored rows)"
		} else if c.unseeded != "" {
			return "rebuild " + c.join() + reason + " (from its stream, since " + c.unseeded + ")"
		}
	}
	return string(c.action) + " " + c.join() + reason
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

// compare lists the changes between two sets of joins, each in dependency order.
func compare(from, to []definition.Join, options Options) ([]Change, error) {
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
		forced := slices.Contains(options.Rebuild, join.Name)
		if !forced {
			c.to = withoutUnusedFields(old, withFeedOf(old, join))
		} else if join.Changes.Only != nil {
			c.to.Changes.Only = withExisting(join, definition.FeedColumns(join.Name, slices.Concat(from, to)))
		}
		if err := c.classify(feedKey(join.Name, from, to), forced, options.Online); err != nil {
			return nil, fmt.Errorf("joins.%s: %w", join.Name, err)
		}
		changes = append(changes, c)
	}
	settleChains(changes, to)
	return slices.DeleteFunc(changes, func(c Change) bool { return c.action == "" }), nil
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
		if old, _ := find(from, name); old.Changes.Record {
			return key + " (the columns that other joins use)"
		}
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
