package status

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

// AfterExpiry is a row of pgjoin.after_expiry: the events that came for a key whose rows had expired.
type AfterExpiry struct {
	Join    string          `json:"-"`
	Events  int64           `json:"events"`
	LastAt  *time.Time      `json:"last_at"`
	LastKey json.RawMessage `json:"last_key"`
}

// AfterExpiries has one for each join, if the schema keeps them.
func AfterExpiries(ctx context.Context, db migrations.Querier) ([]AfterExpiry, error) {
	if shown, err := procedures.MayRead(ctx, db, "pgjoin.after_expiry"); !shown {
		return nil, err
	}
	rows, _ := db.Query(ctx, "SELECT join_name, events, CASE WHEN isfinite(last_at) THEN last_at END, last_key FROM pgjoin.after_expiry ORDER BY 1")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[AfterExpiry])
}

func (a AfterExpiry) String() string {
	text := term.Count(a.Events, "event") + " came after rows of the same key had expired, and could not meet them"
	if a.LastAt != nil {
		text += "; the last at " + a.LastAt.UTC().Format(time.RFC3339)
	}
	if a.LastKey != nil {
		text += fmt.Sprintf(", for %.200s", a.LastKey)
	}
	return text
}
