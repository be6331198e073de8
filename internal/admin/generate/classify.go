package generate

import (
	"cmp"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// classify finds the least action that makes the change, and leaves it empty if nothing has changed. With online it takes a
// rebuild from the stored rows over a change in place that rewrites rows.
func (c *Change) classify(feedKey string, forced, online bool) error {
	placed := inPlace(c.from, c.to)
	paths, err := differences(c.from, placed)
	if err != nil {
		return err
	}
	structural, err := differences(tablesOf(c.from), tablesOf(placed))
	if err != nil {
		return err
	}
	every := func(test func(path) bool) bool {
		return !slices.ContainsFunc(structural, func(p path) bool { return !test(p) })
	}
	alters := len(structural) == 0 || every(c.alters) && writes(procedures.Alter(c.from, placed))
	reshapes := !alters && slices.ContainsFunc(structural, c.reshapes) && c.rowsSuffice()
	if online && (reshapes || alters && rewrites(c.from, placed)) && c.seeds() == nil && c.obstacleToRebuild() == "" {
		alters, reshapes = false, false
	}
	c.label(paths, structural, feedKey, func(p path) bool { return alters || reshapes && c.reshapes(p) || c.alters(p) && !c.reshapes(p) })

	switch {
	case forced:
		c.replay()
	case alters && len(paths) == 0:
	case alters:
		c.action, c.to, c.recodes = alter, placed, len(structural) > 0
	case reshapes && every(c.reshapes):
		c.action = reshape
	default:
		if c.replay(); len(c.replayed) == 0 {
			c.replayed, c.inPlace = c.inPlace, nil
		}
		c.seed()
	}
	return nil
}

func writes(sql string, err error) bool { return err == nil && sql != "" }

func rewrites(from, to definition.Join) bool {
	return len(to.Select) > len(from.Select) && to.KeepsResults()
}

// label sorts the changed places by whether each alone could be changed in place.
func (c *Change) label(paths, structural []path, feedKey string, stays func(path) bool) {
	for _, p := range paths {
		key, keys := definitionKey(c.to, p), &c.inPlace
		if p[0] == "changes" && (c.from.Changes.Record != c.to.Changes.Record || len(p) > 1 && p[1] == "only") {
			key = feedKey
		}
		if slices.ContainsFunc(structural, func(s path) bool { return s.overlaps(p) && !stays(s) }) {
			keys = &c.replayed
		}
		if !slices.Contains(*keys, key) {
			*keys = append(*keys, key)
		}
	}
}

// alters reports whether a change is of a sort that may leave the tables in place.
func (c *Change) alters(p path) bool {
	from, to := c.from, c.to
	switch p[0] {
	case "select":
		return true
	case "emit":
		return from.Emit.After > 0 && to.Emit.After > 0
	case "delay":
		return from.Delay != nil && to.Delay != nil
	case "cutoff":
		// The results that a shorter one has retracted would have to come back.
		return from.Cutoff != nil && to.Cutoff != nil && !to.DropResults
	}
	return servesResults(p) || c.changesField(p) || p[0] == "changes" && len(p) > 1 && p[1] == "only"
}

// reshapes reports whether a change leaves the stored rows as they are.
func (c *Change) reshapes(p path) bool {
	return p[0] == "select" || p[0] == "aggregates" || p[0] == "changes" || servesResults(p) || c.changesField(p) ||
		p[len(p)-1] == "id_scope" && p[len(p)-2] == "event"
}

func servesResults(p path) bool {
	if p[0] == "aggregates" && len(p) > 2 {
		p = p[2:]
	}
	return p[0] == "indexes" || p[0] == "into"
}

// changesField reports whether a path leads to a field that comes or goes, of rows that have no values but those that came as messages.
func (c *Change) changesField(p path) bool {
	if len(p) < 4 || p[len(p)-3] != "event" || p[len(p)-2] != "fields" || c.to.Kind == definition.Custom {
		return false
	}
	side := map[string]definition.Side{"left": c.to.Left, "right": c.to.Right}[p[0]]
	if p[0] == "inputs" {
		side = c.to.Inputs[slices.Index(c.to.InputNames(), p[1])]
	}
	renames := slices.ContainsFunc(c.from.Reads(), func(old definition.Side) bool {
		return old.Event.Name == side.Event.Name && side.Event.MayRename(old.Event)
	})
	return !renames && side.Upstream.Join == "" && !side.Event.Lasts() && !c.to.HasCopies(side)
}

// rowsSuffice reports whether the new results, aggregates and feed can be made from what is stored.
func (c *Change) rowsSuffice() bool {
	shaped := c.from
	shaped.Select, shaped.Aggregates, shaped.Changes, shaped.Access = c.to.Select, c.to.Aggregates, c.to.Changes, c.to.Access
	// With other changes, the new expressions may not fit the old join at all.
	return c.from.Kind == c.to.Kind && c.from.StoreResults == c.to.StoreResults && writes(procedures.Reshape(c.from, shaped))
}

// replay has a successor filled beside the join if that can be done, and otherwise a new join in its place.
func (c *Change) replay() {
	c.action = rebuild
	if c.obstacle = c.obstacleToRebuild(); c.obstacle != "" {
		c.action = recreate
	}
}

func (c *Change) obstacleToRebuild() string {
	var feed string
	if c.from.Changes.Record && c.to.Changes.Record && c.from.Partitions != c.to.Partitions {
		feed = "its feed cannot go on with another number of partitions"
	}
	return cmp.Or(obstacleIn(c.from), obstacleIn(c.to), feed)
}

// seed has a rebuild start from the stored rows, if those suffice.
func (c *Change) seed() {
	err := c.seeds()
	if c.seeded, c.unseeded = err == nil, ""; err != nil {
		c.unseeded = err.Error()
	}
}

func (c *Change) seeds() error {
	_, err := procedures.Spec(c.to).SeedFrom(procedures.Spec(c.from))
	return err
}
