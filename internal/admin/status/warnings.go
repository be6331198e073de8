package status

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/migrations"
)

// Warnings gives those of a join's lanes, each once. The previous release's schema and grants show none.
func Warnings(ctx context.Context, db migrations.Querier, join string) ([]string, error) {
	var shown bool
	err := db.QueryRow(ctx, "SELECT has_table_privilege(to_regclass('pgjoin.warnings'), 'SELECT') IS TRUE").Scan(&shown)
	if err != nil || !shown {
		return []string{}, err
	}
	rows, _ := db.Query(ctx, "SELECT DISTINCT warning FROM pgjoin.warnings WHERE join_name = $1 ORDER BY 1", join)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
