package generate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// refuseNewLaneKeys fails when a split source would put another key in an event's token. The stream keeps old messages
// in the old key's lane, where the same row's new messages could overtake them.
func refuseNewLaneKeys(before []definition.Join, def *definition.File, options Options) error {
	var sources []definition.Source
	for _, join := range before {
		sources = append(sources, join.Sources...)
	}
	var changed strings.Builder
	for _, source := range def.Sources {
		i := slices.IndexFunc(sources, func(s definition.Source) bool { return s.Stream == source.Stream && s.Name == source.Name })
		if i < 0 || sources[i].Split.Count == 0 || source.Split.Count == 0 {
			continue
		}
		for _, event := range source.Events {
			was, is := sources[i].LaneKeys(event, before), source.LaneKeys(event, def.Joins)
			if len(was) > 0 && len(is) > 0 && !slices.Equal(was[0].Fields, is[0].Fields) {
				fmt.Fprintf(&changed, "  sources.%s.lanes: %s, from %s to %s\n", source.Name, event, was[0], is[0])
			}
		}
	}
	if changed.Len() == 0 || options.DropData {
		return nil
	}
	return fmt.Errorf("nothing was written, because this changes the key that chooses an event's lane:\n%s"+
		"A rebuild would then read old and new messages in no order, and lose corrections. Keep the old key with "+
		"lanes.key_of, or give the source a new stream. To go ahead all the same, add --drop-data", &changed)
}
