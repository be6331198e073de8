package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/term"
)

// laneGroup is what a person sees as one reader: a lane on a stream, or all the lanes on one upstream's feed.
type laneGroup []Lane

func groupLanes(lanes []Lane) (groups []laneGroup) {
	for i, lane := range lanes {
		if i > 0 && lane.Upstream != nil && lanes[i-1].Upstream != nil && *lane.Upstream == *lanes[i-1].Upstream {
			groups[len(groups)-1] = append(groups[len(groups)-1], lane)
		} else {
			groups = append(groups, laneGroup{lane})
		}
	}
	return groups
}

func (g laneGroup) label() string {
	first, last := g[0].Lane, g[len(g)-1].Lane
	switch {
	case len(g) == 1:
		return fmt.Sprint("lane ", first)
	case last-first == len(g)-1:
		return fmt.Sprintf("lanes %d-%d", first, last)
	}
	var numbers []string
	for _, lane := range g {
		numbers = append(numbers, strconv.Itoa(lane.Lane))
	}
	return "lanes " + strings.Join(numbers, ", ")
}

func (g laneGroup) has() string {
	if len(g) == 1 {
		return "has"
	}
	return "have"
}

func (g laneGroup) unowned() laneGroup {
	return slices.DeleteFunc(slices.Clone(g), func(lane Lane) bool { return lane.Owner != nil })
}

// failing gives the first lane with each error.
func (g laneGroup) failing() (lanes []Lane) {
	for _, lane := range g {
		same := func(other Lane) bool { return *other.LastError == *lane.LastError }
		if lane.LastError != nil && !slices.ContainsFunc(lanes, same) {
			lanes = append(lanes, lane)
		}
	}
	return lanes
}

// String adds up the positions and the events behind, and takes the longest lag.
func (g laneGroup) String() string {
	var position, behind int64
	var counted bool
	var lags []float64
	for _, lane := range g {
		position += lane.Position
		if lane.LagEvents != nil {
			behind, counted = behind+*lane.LagEvents, true
		}
		if lane.LagSeconds != nil {
			lags = append(lags, *lane.LagSeconds)
		}
	}
	text := fmt.Sprintf("%s, position %s", g.owners(), term.Number(position))
	if first := g[0]; first.Upstream != nil {
		text = fmt.Sprintf("feed of %s, %s", *first.Upstream, text)
	} else if first.RowsRead != nil {
		return fmt.Sprintf("table %s, %s, read %s of about %s", *first.Table, g.owners(), term.Number(*first.RowsRead), term.Count(*first.RowsEstimate, "row"))
	} else if first.Table != nil {
		text = fmt.Sprintf("table %s, %s", *first.Table, text)
	} else if first.Stream != nil && first.Part != nil {
		text = fmt.Sprintf("%s (%s), %s", *first.Stream, *first.Part, text)
	} else if first.Stream != nil {
		text = fmt.Sprintf("%s (%s), %s", *first.Stream, strings.Join(first.Subjects, " "), text)
	}
	if len(lags) > 0 {
		text += fmt.Sprintf(", lag %s", seconds(slices.Max(lags)).Round(100*time.Millisecond))
	}
	if counted {
		text += ", " + term.Count(behind, "event") + " behind"
	}
	return text
}

func (g laneGroup) owners() string {
	var names []string
	for _, lane := range g {
		if lane.Owner != nil && !slices.Contains(names, *lane.Owner) {
			names = append(names, *lane.Owner)
		}
	}
	if len(names) == 0 {
		return "no owner"
	}
	text := "owner " + strings.Join(names, " and ")
	if unowned := len(g.unowned()); unowned > 0 {
		text += fmt.Sprintf(" (%d with no owner)", unowned)
	}
	return text
}
