package migrations

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// OldestSchemaVersion is the version of pgjoin's schema in the previous release. This program still runs on it, so that
// workers can be replaced before the database is migrated.
const OldestSchemaVersion = 13

// ErrSchemaVersion marks a database whose pgjoin schema is missing, or is older or newer than this program's.
var ErrSchemaVersion = errors.New("wrong pgjoin schema")

var ownSet = sync.OnceValues(func() (set, error) { return loadSet(ownFiles, true) })

// SchemaVersion is the number of the last of pgjoin's own migrations, to which Up takes a database.
func SchemaVersion() (int, error) {
	own, err := ownSet()
	if err != nil {
		return 0, err
	}
	return own.latest(), nil
}

// CheckVersion fails with ErrSchemaVersion unless the database has exactly the schema that this program was built for.
func CheckVersion(ctx context.Context, db Querier) error {
	latest, err := SchemaVersion()
	if err == nil {
		_, err = checkVersion(ctx, db, latest)
	}
	return err
}

// CheckCompatible returns the version of the database's schema. It fails with ErrSchemaVersion unless this program can
// run on that, which is from OldestSchemaVersion to SchemaVersion.
func CheckCompatible(ctx context.Context, db Querier) (version int, err error) {
	return checkVersion(ctx, db, OldestSchemaVersion)
}

func checkVersion(ctx context.Context, db Querier, oldest int) (int, error) {
	own, err := ownSet()
	if err != nil {
		return 0, err
	}
	h, _, err := own.readHistory(ctx, db)
	switch {
	case err != nil:
		return 0, fmt.Errorf("read the version of pgjoin's schema: %w", err)
	case len(h) == 0:
		return 0, fmt.Errorf("%w: it is not installed in this database: run `pgjoin migrate up`", ErrSchemaVersion)
	case h.version() < oldest:
		return 0, fmt.Errorf("%w: the database is at version %d (%s), older than this program's %d: run `pgjoin migrate up`",
			ErrSchemaVersion, h.version(), h[len(h)-1].File, own.latest())
	case h.version() > own.latest():
		return 0, own.newerError(h)
	}
	return h.version(), nil
}

// refuseNewer lets a missing or old schema pass.
func refuseNewer(ctx context.Context, db Querier) error {
	own, err := ownSet()
	if err != nil {
		return err
	}
	h, _, err := own.readHistory(ctx, db)
	if err != nil {
		return fmt.Errorf("read the version of pgjoin's schema: %w", err)
	}
	return own.verify(h)
}

func (s set) newerError(h history) error {
	return fmt.Errorf("%w: the database is at version %d (%s), newer than this program's %d: upgrade pgjoin",
		ErrSchemaVersion, h.version(), h[len(h)-1].File, s.latest())
}
