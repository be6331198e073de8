package decode

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// Partitioning sends a join's keys to its partitions. Stored rows depend on it, so it must never change.
type Partitioning struct {
	count int
	inSQL bool
}

// PartitioningOf gives that of a join.
func PartitioningOf(spec catalog.Spec) Partitioning {
	return Partitioning{spec.Partitions, spec.Query != nil}
}

// Of gives the partition of an encoded key. For a query, pgjoin._partition_of does the same.
func (p Partitioning) Of(key []byte) int {
	if !p.inSQL {
		return Partition(key, p.count)
	}
	sum := sha256.Sum256(key)
	return int(binary.BigEndian.Uint32(sum[:])>>8) % p.count
}

// Append adds the partitions of an event's keys that are not yet listed.
func (p Partitioning) Append(listed []int, e *catalog.Event) []int {
	for _, key := range e.Keys {
		if key == nil {
			continue
		}
		if partition := p.Of(key); !slices.Contains(listed, partition) {
			listed = append(listed, partition)
		}
	}
	return listed
}

// Narrow leaves an event only the keys of one partition, and reports whether it has any.
func (p Partitioning) Narrow(e *catalog.Event, partition int) (remains bool) {
	for i, key := range e.Keys {
		if key != nil && p.Of(key) == partition {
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
