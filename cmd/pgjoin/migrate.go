package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/migrations"
)

const defaultMigrations = "migrations"

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Apply, undo or list migrations",
		Long: `Manages pgjoin's own schema and the migrations in your directory, whether
generated or written by hand as NUMBER_name.up.sql.

Each file runs in one transaction, so one that fails or is interrupted changes
nothing. Runs may overlap, and workers may stay up. The role needs the right to
create schemas, but no extension and no superuser.`,
		Example: `  pgjoin migrate up --database-url postgres://localhost/shop
  pgjoin migrate status --dir db/joins
  pgjoin migrate down`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usageError("migrate needs up, down or status") },
	}
	cmd.PersistentFlags().String("dir", defaultMigrations, "the `directory` of your migrations")
	addDatabaseFlag(cmd)
	cmd.AddCommand(newMigrateUpCommand(), newMigrateDownCommand(), newMigrateStatusCommand())
	return cmd
}

func newMigrateUpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "up",
		Short: "Apply pgjoin's own schema, then your pending migrations",
		Long: `Applies pgjoin's own schema, then your pending migrations in order, and stops at
the first that fails. A file waits a few seconds at most for each lock, so that
workers and readers do not queue behind it for long.`,
		Example: `  pgjoin migrate up
  pgjoin migrate up --dir db/joins --database-url postgres://localhost/shop`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			files, err := userMigrations(cmd)
			if err != nil {
				return err
			}
			applied, err := migrations.Up(cmd.Context(), databaseURL(cmd), files)
			for _, m := range applied {
				fmt.Fprintln(cmd.OutOrStdout(), "applied", migrationLabel(m.Own, m.File))
			}
			if len(applied) > 0 && applied[0].Own && applied[0].Version > 1 {
				cmd.PrintErrln("pgjoin's own schema was upgraded. Workers of an earlier release now apply nothing: replace any that are left.")
			}
			if err == nil && len(applied) == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "nothing to apply: the database is up to date")
			}
			return err
		},
	}
}

func newMigrateDownCommand() *cobra.Command {
	var steps, schema int
	var dropData bool
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Undo the last of your migrations",
		Long: `Runs the down file of your last applied migration. One that would drop a join
needs --drop-data.

A migration with no down file is only marked as pending: its changes stay, and
the next "migrate up" runs it again.

With --schema it leaves your migrations alone, and takes pgjoin's own schema back
to the version of an earlier release, so that its workers can run again. First
undo the migrations that this release generated.`,
		Example: `  pgjoin migrate down
  pgjoin migrate down --steps 2 --drop-data
  pgjoin migrate down --schema 13`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flag("schema").Changed {
				if cmd.Flag("steps").Changed || dropData {
					return usageError("--schema takes no --steps or --drop-data")
				}
				return downSchema(cmd, schema)
			}
			if steps < 1 {
				return usageError("--steps must be at least 1")
			}
			files, err := userMigrations(cmd)
			if err != nil {
				return err
			}
			down := migrations.Down
			if dropData {
				down = migrations.DownDroppingData
			}
			undone, err := down(cmd.Context(), databaseURL(cmd), files, steps)
			for _, m := range undone {
				if m.NoDownFile {
					fmt.Fprintf(cmd.OutOrStdout(), "marked %s as pending: it has no down file, so its changes stay\n", m.File)
				} else {
					fmt.Fprintln(cmd.OutOrStdout(), "applied", m.File)
				}
			}
			if err == nil && len(undone) == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "nothing to undo: none of your migrations is applied")
			}
			return err
		},
	}
	cmd.Flags().IntVar(&steps, "steps", 1, "how many migrations to undo")
	cmd.Flags().BoolVar(&dropData, "drop-data", false, "allow a join to be dropped with all its data")
	cmd.Flags().IntVar(&schema, "schema", 0, "take pgjoin's own schema back to this `version`")
	return cmd
}

func downSchema(cmd *cobra.Command, version int) error {
	undone, err := migrations.DownSchema(cmd.Context(), databaseURL(cmd), version)
	for _, m := range undone {
		fmt.Fprintln(cmd.OutOrStdout(), "applied", migrationLabel(m.Own, m.File))
	}
	if err == nil && len(undone) == 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "nothing to undo: pgjoin's schema is not above version %d\n", version)
	}
	return err
}

func newMigrateStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "List the applied and pending migrations",
		Long: `Lists each migration with the time at which it was applied, and changes nothing.
It fails when an applied file is missing or was edited, or when a pending file
is numbered below an applied one.`,
		Example: "  pgjoin migrate status --dir db/joins",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			files, err := userMigrations(cmd)
			if err != nil {
				return err
			}
			states, err := migrations.Status(cmd.Context(), databaseURL(cmd), files)
			if len(states) == 0 {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "MIGRATION\tAPPLIED")
			for _, s := range states {
				when := "pending"
				if !s.AppliedAt.IsZero() {
					when = s.AppliedAt.UTC().Format(time.RFC3339)
				}
				fmt.Fprintf(table, "%s\t%s\n", migrationLabel(s.Own, s.File), when)
			}
			return errors.Join(err, table.Flush())
		},
	}
}

// userMigrations opens --dir. Only the default directory may be missing, which gives nil.
func userMigrations(cmd *cobra.Command) (fs.FS, error) {
	flag := cmd.Flag("dir")
	dir := flag.Value.String()
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !flag.Changed:
		cmd.PrintErrf("There is no directory %q here: `pgjoin generate` writes it, or name yours with --dir.\n", dir)
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("--dir: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("--dir: %s is not a directory", dir)
	}
	files := os.DirFS(dir)
	list, err := migrations.List(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if len(list) == 0 || migrations.IsOwn(list) {
		cmd.PrintErrf("The directory %q holds no migrations of yours: `pgjoin generate` writes them, or name another with --dir.\n", dir)
	}
	return files, nil
}

func migrationLabel(own bool, file string) string {
	if own {
		return file + " (pgjoin's own)"
	}
	return file
}
