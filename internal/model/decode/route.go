package decode

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// AppendPartitions adds the partitions of an event's keys that are not yet listed.
func AppendPartitions(listed []int, e *catalog.Event, partitions int) []int {
	for _, key := range e.Keys {
		if key == nil {
			continue
		}
		if partition := Partition(key, partitions); !slices.Contains(listed, partition) {
			listed = append(listed, partition)
		}
	}
	return listed
}

// Narrow leaves an event only the keys of one partition, and reports whether it has any.
func Narrow(e *catalog.Event, partition, partitions int) (remains bool) {
	for i, key := range e.Keys {
		if key != nil && Partition(key, partitions) == partition {
			remains = true
		} else {
			e.Keys[i] = nil
		}
	}
	return remains
}

// Future gives the rejection of an event that is dated too far past the stream time at which it is read, or nil.
func Future(clock *catalog.Clock, inputs []catalog.Input, e catalog.Event, at time.Time) *catalog.Rejection {
	if clock == nil || clock.MaxAhead == nil || !e.HasTime || e.Time <= at.Add(*clock.MaxAhead).UnixMicro() {
		return nil
	}
	input := inputs[e.Input]
	return &catalog.Rejection{
		Reason: catalog.Future, Event: input.Event.Name, Field: input.Event.Time, Key: EventKey(input, e),
		Detail: fmt.Sprintf("%s is more than max_ahead (%s) after the message arrived, at %s",
			time.UnixMicro(e.Time).UTC().Format(time.RFC3339Nano), *clock.MaxAhead, at.UTC().Format(time.RFC3339)),
	}
}
