package pgjoin

import (
	"context"
	"errors"
	"io/fs"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/migrations"
)

// GenerateOptions are the flags of `pgjoin generate`. The zero value suits most changes.
type GenerateOptions struct {
	// Name follows the number in the files' names. By default it says what changes.
	Name string
	// DropData allows a join to be removed, or dropped and created again.
	DropData bool
	// Amend rewrites the last generated migration, which no database may have applied.
	Amend bool
	// Rebuild names joins to fill from their streams again, whatever has changed.
	Rebuild []string
	// Online stages a rebuild for a change that would otherwise rewrite a join's rows while its readers wait.
	Online bool
	// NoUpgrade leaves joins with the SQL of an earlier release, unless a change needs new SQL.
	NoUpgrade bool
	// IncludeSchema keeps pgjoin's own schema in the directory too, for other migration tools.
	IncludeSchema bool
}

// Generated is what Generate did. It is empty if the migrations already matched the definition.
type Generated struct {
	// Changes has a line for each join that is created, changed, upgraded or removed.
	Changes []string
	// Written and Removed are the paths of files. Only Amend removes any.
	Written, Removed []string
	// Rebuilds names the joins that need `pgjoin rebuild` once the migration has been applied.
	Rebuilds []string
}

// Generate adds to a directory the migration that leads from its last one to the definition, as `pgjoin generate` does.
// It needs no database. Review the files and commit them, since the next call starts from them.
func (d *Definition) Generate(dir string, options GenerateOptions) (Generated, error) {
	result, err := generate.Write(d.file, dir, generate.Options(options))
	generated := Generated{Written: result.Written, Removed: result.Removed}
	for _, change := range result.Changes {
		generated.Changes = append(generated.Changes, change.String())
		if join, needed := change.Rebuilds(); needed {
			generated.Rebuilds = append(generated.Rebuilds, join)
		}
	}
	return generated, err
}

// CheckMigrations fails if Generate would add a migration to the directory. Call it from a test, to catch a forgotten Generate.
func (d *Definition) CheckMigrations(dir string) error {
	return generate.Check(d.file, dir, generate.Options{})
}

// ErrDatabaseAhead is Migrate's error when a later version of your program has added migrations. A worker finds its joins in the
// database, so an older replica that starts during a deployment may ignore this error and run.
var ErrDatabaseAhead = migrations.ErrDatabaseAhead

// Migrate applies pgjoin's own schema and then the migrations at the top of files, as `pgjoin migrate up` does, and returns the
// names of the files that it ran. Each file is one transaction. Several processes may call it at once, and each file runs once.
func Migrate(ctx context.Context, pool *pgxpool.Pool, files fs.FS) (applied []string, err error) {
	if files == nil {
		return nil, errors.New("there is no directory of migrations")
	}
	if list, err := migrations.List(files); err != nil {
		return nil, err
	} else if len(list) == 0 {
		return nil, errors.New("the directory holds no migration; generate one or, for an embed.FS, pick its folder with fs.Sub")
	}
	done, err := migrations.UpWithPool(ctx, pool, files)
	for _, migration := range done {
		applied = append(applied, migration.File)
	}
	return applied, err
}
