package ingest

import (
	"context"

	"github.com/pgjoin/pgjoin/procedures"
)

// updates finds the retractions in a feed that are the first half of an update. Leaving one out makes the second half a
// correction, so that the row keeps its timer and its results do not flicker. One write puts all its retractions before its
// additions, and these can be many pages apart.
type updates struct {
	// until is the last row that has been looked at.
	until uint64
	// returns says of each row retracted up to there whether it is added again.
	returns map[rowIdentity]bool
}

// rowIdentity tells a row from the others, as the join that reads it sees them.
type rowIdentity struct {
	input              int
	key, secondKey, id string
}

func (r *feedReading) identityOf(row *procedures.FeedRow) rowIdentity {
	e := &row.Event
	identity := rowIdentity{input: e.Input, key: string(e.Keys[0]), secondKey: string(e.Keys[1])}
	if !r.join.Spec.Inputs[e.Input].KeyIsIdentity || row.NullField != "" {
		identity.id = string(e.ID)
	}
	return identity
}

// isUpdate reports whether the first of the rows, which are the rest of a page, is such a retraction.
func (r *feedReading) isUpdate(ctx context.Context, rows []procedures.FeedRow) (bool, error) {
	row := &rows[0]
	if !row.Wanted || !row.Event.Delete {
		return false, nil
	}
	if row.Seq > r.updates.until {
		if err := r.lookAhead(ctx, rows); err != nil {
			return false, err
		}
	}
	return r.updates.returns[r.identityOf(row)], nil
}

// lookAhead goes through a run of retractions and the additions that follow it at the same stream time.
func (r *feedReading) lookAhead(ctx context.Context, rows []procedures.FeedRow) (err error) {
	u := &r.updates
	u.returns = map[rowIdentity]bool{}
	at, adding, missing := rows[0].At, false, 0
	for len(rows) > 0 {
		for i := range rows {
			row := &rows[i]
			if !row.At.Equal(at) || adding && (row.Event.Delete || missing == 0) {
				return nil
			}
			u.until, adding = row.Seq, !row.Event.Delete
			// A row that cannot be taken replaces nothing.
			if !row.Wanted || adding && row.Event.Fields == nil {
				continue
			}
			identity := r.identityOf(row)
			if returns, retracted := u.returns[identity]; !adding && !retracted {
				u.returns[identity], missing = false, missing+1
			} else if adding && retracted && !returns {
				u.returns[identity], missing = true, missing-1
			}
		}
		// A write ends at the head, but a page that goes beyond that can end anywhere.
		if u.until == r.head.Seq || adding && missing == 0 {
			return nil
		}
		if rows, err = r.page(ctx, u.until); err != nil {
			return err
		}
	}
	return nil
}
