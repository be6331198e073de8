package rebuild

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/procedures"
)

// SetPaused pauses or resumes a join, and reports whether that changed anything. No batch commits after a pause returns.
func SetPaused(ctx context.Context, pool *pgxpool.Pool, name string, paused bool) (changed bool, err error) {
	join, err := load(ctx, pool, name)
	if err != nil || join.Paused == paused {
		return false, err
	}
	_, err = pool.Exec(ctx, "SELECT pgjoin._set_paused($1, $2)", name, paused)
	return err == nil, err
}

// unknownJoinError lists the joins that there are.
type unknownJoinError struct {
	name  string
	known []string
}

func (e unknownJoinError) Error() string {
	if len(e.known) == 0 {
		return fmt.Sprintf("there is no join named %q; this database has none", e.name)
	}
	return fmt.Sprintf("there is no join named %q; the joins are %s", e.name, strings.Join(e.known, ", "))
}

func load(ctx context.Context, pool *pgxpool.Pool, name string) (*procedures.Join, error) {
	joins, err := procedures.Load(ctx, pool)
	if err != nil {
		return nil, err
	}
	unknown := unknownJoinError{name: name}
	for _, join := range joins {
		if join.Name == name {
			return join, nil
		}
		unknown.known = append(unknown.known, join.Name)
	}
	return nil, unknown
}
