package testjoin

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// Reseed replaces a join by a successor that starts from its stored rows, as a rebuild does, but reads no stream and lets no
// time pass. The join must be swept, and the pool have two connections.
func Reseed(ctx context.Context, pool *pgxpool.Pool, def definition.Join) error {
	sql, err := procedures.Staging{Seeded: true}.SQL(def)
	if err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, sql); err != nil {
		return err
	}
	next, err := procedures.Find(ctx, pool, def.Name+procedures.NextSuffix)
	if err != nil {
		return err
	}
	if err := copyRows(ctx, pool, def.Name, next); err != nil {
		return err
	}
	for partition := range next.Spec.Partitions {
		for count := 1; count > 0; {
			if count, err = next.Seed(ctx, partition); err != nil {
				return err
			}
		}
	}
	if err := next.Settle(ctx, next.Apply); err != nil {
		return err
	}
	_, err = pool.Exec(ctx, "SELECT pgjoin._swap($1)", def.Name)
	return err
}

func copyRows(ctx context.Context, pool *pgxpool.Pool, name string, next *procedures.Join) error {
	if _, err := pool.Exec(ctx, "SELECT pgjoin._hold($1, $2)", name, time.Hour); err != nil {
		return err
	}
	live, err := procedures.Find(ctx, pool, name)
	if err != nil {
		return err
	}
	seed, err := next.Spec.SeedFrom(live.Spec)
	if err == nil {
		_, err = live.CopyRows(ctx, seed)
	}
	return err
}
