package status

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
)

// Feed is a row of pgjoin.feeds: a join that publishes its changes.
type Feed struct {
	Join    string `json:"-"`
	Subject string `json:"subject"`
	// Backlog counts the changes not yet published.
	Backlog   int64   `json:"backlog"`
	LastError *string `json:"last_error"`
}

// Feeds is cheap however long the backlogs are.
func Feeds(ctx context.Context, db migrations.Querier) ([]Feed, error) {
	rows, _ := db.Query(ctx, "SELECT join_name, subject, backlog, last_error FROM pgjoin.feeds ORDER BY 1")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Feed])
}

func (f Feed) String() string {
	return f.Subject + ", " + term.Count(f.Backlog, "change") + " to publish"
}
