package status

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

// Warnings gives those of a join's lanes, each once.
func Warnings(ctx context.Context, db migrations.Querier, join string) ([]string, error) {
	if shown, err := procedures.MayRead(ctx, db, "pgjoin.warnings"); !shown {
		return []string{}, err
	}
	rows, _ := db.Query(ctx, "SELECT DISTINCT warning FROM pgjoin.warnings WHERE join_name = $1 ORDER BY 1", join)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
