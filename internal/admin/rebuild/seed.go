package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

// seedCalls leaves most of the server to the join that still serves.
const seedCalls = 2

// seed fills the successor from the join's stored rows, if it was made for that and they suffice. It reports whether it has.
func (r *rebuilding) seed(ctx context.Context) (seeded bool, err error) {
	past, err := r.next.Past(ctx)
	switch {
	case err != nil || past.Seeding == "":
		return false, err
	case past.Seeding != procedures.RowsWanted && r.FromStream:
		return false, fmt.Errorf("%s has already started from the stored rows; run this without --from-stream", r.next.Name)
	case past.Seeding == procedures.RowsJoined && r.next.Paused:
		return true, r.refuseFailures(ctx)
	case past.Seeding == procedures.RowsJoined:
		return true, nil
	case past.Seeding == procedures.RowsWanted:
		plan, chosen, err := r.chooseRows(ctx)
		if err == nil && chosen {
			err = r.copyRows(ctx, plan)
		} else if err == nil {
			err = r.giveUpRows(ctx)
		}
		if err != nil || !chosen {
			return false, err
		}
	}
	if err := r.joinRows(ctx); err != nil {
		return false, err
	}
	return true, r.refuseFailures(ctx)
}

// giveUpRows leaves the successor to read its history, once that is known to be there, since it cannot be undone.
func (r *rebuilding) giveUpRows(ctx context.Context) error {
	if err := r.refuseLoss(ctx, r.gaps); err != nil {
		return err
	}
	whole, err := r.hasWholeFeeds(ctx)
	if err == nil && !whole {
		err = fmt.Errorf("%s is unchanged, because the start of a feed that it reads has expired", r.Join)
	}
	if err != nil {
		return err
	}
	return r.next.EndSeeding(ctx)
}

// chooseRows prefers the stream only if that has rows which the join has let expire, or has had no place for.
func (r *rebuilding) chooseRows(ctx context.Context) (plan catalog.Seed, chosen bool, err error) {
	read, err := conn.Value[int64](ctx, r.Pool, "SELECT read FROM pgjoin.ledger WHERE join_name = $1", r.next.Name)
	if err != nil || r.FromStream || read > 0 || !r.next.Paused {
		return plan, false, err
	}
	plan, err = r.next.Spec.SeedFrom(r.live.Spec)
	if r.live.Spec.Holdings == nil {
		err = errors.New("it has not been upgraded")
	}
	if err != nil {
		fmt.Fprintf(r.Meter, "%s is read from its stream again, since %s\n", r.Join, err)
		return plan, false, nil
	}
	if _, err := ttl.Drain(ctx, r.live, ttl.DefaultLimit); err != nil {
		return plan, false, err
	}
	lost, err := r.live.HasLostRows(ctx)
	if err != nil {
		return plan, false, err
	}
	if rejected, err := r.findRejections(ctx); !lost && rejected == nil || err != nil {
		return plan, true, err
	}
	if whole, err := r.hasWholeHistory(ctx); err != nil {
		return plan, false, err
	} else if whole {
		fmt.Fprintf(r.Meter, "%s is read from its stream again, since that has rows which it does not store\n", r.Join)
		return plan, false, nil
	}
	if !lost {
		return plan, true, nil
	}
	if err = r.refuseForgetting(ctx, plan); err == nil {
		fmt.Fprintf(r.Meter, "warning: rows of %s have expired, so any new results that they would have under this definition are missing\n", r.Join)
	}
	return plan, true, err
}

// hasWholeHistory reports whether the streams and the feeds would give all that the join has had, and no erased row.
func (r *rebuilding) hasWholeHistory(ctx context.Context) (bool, error) {
	if past, err := r.live.Past(ctx); past.Erased || err != nil {
		return false, err
	}
	if gaps, err := r.gaps(ctx); len(gaps) > 0 || err != nil {
		return false, err
	}
	return r.hasWholeFeeds(ctx)
}

func (r *rebuilding) hasWholeFeeds(ctx context.Context) (bool, error) {
	return conn.Value[bool](ctx, r.Pool,
		"SELECT bool_and(pgjoin._has_whole_feed(upstream)) IS NOT FALSE FROM pgjoin._feed_readers WHERE join_name = $1", r.next.Name)
}

// refuseForgetting fails, unless forced, if the successor could not have what expired rows have left behind.
func (r *rebuilding) refuseForgetting(ctx context.Context, plan catalog.Seed) error {
	losesTotals, err := conn.Value[bool](ctx, r.Pool, "SELECT pgjoin._has_lost_totals($1)", r.Join)
	if err != nil || r.Force || plan.Frozen && !losesTotals {
		return err
	}
	return fmt.Errorf("%s is unchanged, because some of its rows have expired, and the stream cannot bring them back.\n"+
		"To rebuild from the rows that are left, and lose the results and totals that came from the rest, add --force", r.Join)
}

func (r *rebuilding) copyRows(ctx context.Context, plan catalog.Seed) (err error) {
	r.state.Store(new("copying its rows"))
	var frozen int64
	for range rounds {
		if frozen, err = r.copyOnce(ctx, plan); !errors.Is(err, procedures.ErrHoldEnded) && !conn.GaveWay(err) {
			break
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s is unchanged, since its rows could not be copied: %w", r.Join, err)
	case frozen > 0 && plan.Frozen:
		fmt.Fprintf(r.Meter, "%s whose rows have expired cannot be worked out again, and will stay as before\n", term.Count(frozen, "result"))
	}
	return nil
}

// copyOnce has the join stand still until no expired row is left in it and, for a query, all partitions are at one place. A query's
// successor may put the rows in other partitions.
func (r *rebuilding) copyOnce(ctx context.Context, plan catalog.Seed) (frozen int64, err error) {
	defer r.release(ctx)
	if err := r.live.Hold(ctx, holdFor); err != nil {
		return 0, err
	}
	if r.live, err = procedures.Find(ctx, r.Pool, r.Join); err != nil {
		return 0, err
	}
	if r.live.Spec.Query != nil {
		if err := r.level(ctx); err != nil {
			return 0, err
		}
	}
	if _, err := ttl.Drain(ctx, r.live, ttl.DefaultLimit); err != nil {
		return 0, err
	}
	return r.live.CopyRows(ctx, plan)
}

func (r *rebuilding) level(ctx context.Context) error {
	worker := ingest.New(ingest.Config{Pool: r.Pool, JetStream: r.JetStream})
	for lane := range r.live.Spec.Lanes {
		saved, err := r.live.Positions(ctx, lane)
		if err != nil {
			return err
		}
		furthest := slices.MaxFunc(saved, func(a, b catalog.Position) int { return cmp.Compare(a.Reached().Seq, b.Reached().Seq) })
		if err := worker.Advance(ctx, r.live, lane, furthest.Reached().Seq); err != nil {
			return err
		}
	}
	return nil
}

// joinRows has the partitions take turns, so that the rows which a query's steps send each other do not pile up.
func (r *rebuilding) joinRows(ctx context.Context) error {
	var joined atomic.Int64
	for before := int64(-1); joined.Load() > before; {
		before = joined.Load()
		r.state.Store(new("joined " + term.Count(before, "stored row")))
		var group errgroup.Group
		group.SetLimit(seedCalls)
		for partition := range r.next.Spec.Partitions {
			group.Go(func() error {
				count, err := r.next.Seed(ctx, partition)
				joined.Add(int64(count))
				return err
			})
		}
		if err := cmp.Or(group.Wait(), r.next.Settle(ctx, r.next.Apply)); err != nil {
			return fmt.Errorf("%s is unchanged, since its rows could not be joined anew: %w", r.Join, err)
		}
	}
	return r.next.EndSeeding(ctx)
}
