package procedures

import (
	"context"
	"fmt"
)

// noLane makes a query's apply go on with its later steps, and move no position.
const noLane = -1

// Settle passes all that a query has applied through its later steps, beside any running worker. It makes its calls
// through apply, which is Apply or something round it. It does nothing for a join that has one step.
func (j *Join) Settle(ctx context.Context, apply func(context.Context, *Batch) (more bool, err error)) error {
	for range j.Spec.Rounds() {
		for partition := range j.Spec.Partitions {
			for more := true; more; {
				var err error
				if more, err = apply(ctx, &Batch{Partition: partition, Lane: noLane}); err != nil {
					return fmt.Errorf("partition %d: %w", partition, err)
				}
			}
		}
	}
	return nil
}
