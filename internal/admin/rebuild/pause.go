package rebuild

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/procedures"
)

// SetPaused pauses or resumes a join, and reports whether that changed anything. No batch commits after a pause returns.
func SetPaused(ctx context.Context, pool *pgxpool.Pool, name string, paused bool) (changed bool, err error) {
	join, err := procedures.Find(ctx, pool, name)
	if err != nil || join.Paused == paused {
		return false, err
	}
	err = join.SetPaused(ctx, paused)
	return err == nil, err
}
