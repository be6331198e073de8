package procedures

import (
	"context"
	"fmt"
	"time"
)

// NextDue gives the next stream time at which something of the join expires or is emitted, or an earlier one if that is far off.
// It leaves out the partitions that have something overdue, and is zero if all have. The join must have caught up.
func (j *Join) NextDue(ctx context.Context) (next time.Time, err error) {
	saved, err := j.Positions(ctx, 0)
	if err != nil {
		return next, err
	}
	for partition, at := range saved {
		batch := &Batch{Partition: partition, From: at, To: at, Forecast: true}
		if _, err := j.Apply(ctx, batch); err != nil {
			return next, fmt.Errorf("forecast partition %d of %s: %w", partition, j.Name, err)
		}
		if due := at.StreamTime.Add(batch.DueIn); batch.DueIn > 0 && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next, nil
}
