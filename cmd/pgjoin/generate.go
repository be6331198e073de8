package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func newGenerateCommand() *cobra.Command {
	var dir string
	var check bool
	var options generate.Options
	cmd := &cobra.Command{
		Use:   "generate [joins.yaml]",
		Short: "Write the migration for what changed in a definition",
		Long: `Compares the definition with the last generated migration in the directory, and
writes the next up and down files. It needs no database.

New joins are created. TTLs, decoding, new fields, select, aggregates, indexes,
into, the feed and the length of emit, cutoff or delay change in place. For any
other change the migration creates a successor beside the join, and "pgjoin
rebuild" fills it, from the stored rows if those suffice, and swaps it in.
Removing a join loses its data and needs --drop-data, as do the few changes that
allow no successor.

A join that an earlier release generated gets an upgrade, in a migration of its own.
It keeps working without that, and --no-upgrade puts it off.

With --include-schema the directory also holds pgjoin's own schema, now and from
then on, so that golang-migrate or another tool can apply it to an empty database.

When the last generated migration failed or was never applied anywhere, fix the
definition and use --amend.`,
		Example: `  pgjoin generate
  pgjoin generate shop.yaml --dir db/joins --name longer_pending
  pgjoin generate --amend
  pgjoin generate --check`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if check && (options.Name != "" || options.Amend || options.DropData || len(options.Rebuild) > 0) {
				return usageError("--check writes nothing, so it takes no --name, --amend, --rebuild or --drop-data")
			}
			if dir == "" {
				return usageError("--dir is empty")
			}
			def, err := definition.Load(definitionArgument(args))
			if err != nil {
				return err
			}
			var result generate.Result
			if check {
				err = generate.Check(def, dir, options)
			} else {
				result, err = generate.Write(def, dir, options)
			}
			if errors.Is(err, generate.ErrName) {
				return usageError("--name: %w", err)
			} else if err != nil {
				return err
			}
			noteDefaultTTLs(cmd, def)
			printGenerated(cmd, dir, result)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "dir", defaultMigrations, "the `directory` of your migrations")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if the migrations lack a change in the definition, or an upgrade")
	cmd.Flags().StringVar(&options.Name, "name", "", "the migration's `name`, after its number (default: what it does)")
	cmd.Flags().BoolVar(&options.DropData, "drop-data", false, "allow a join to be removed, or dropped and created again")
	cmd.Flags().StringSliceVar(&options.Rebuild, "rebuild", nil, "fill this `join` from its stream again, whatever has changed")
	cmd.Flags().BoolVar(&options.Online, "online", false, "stage a rebuild from the stored rows for a change that would rewrite them in place")
	cmd.Flags().BoolVar(&options.Amend, "amend", false, "rewrite the last generated migration, which no database may have applied")
	cmd.Flags().BoolVar(&options.NoUpgrade, "no-upgrade", false, "leave joins with the SQL of an earlier release, unless a change needs new SQL")
	cmd.Flags().BoolVar(&options.IncludeSchema, "include-schema", false, "keep pgjoin's own schema in the directory too, for other migration tools")
	return cmd
}

func definitionArgument(args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	return "joins.yaml"
}

func noteDefaultTTLs(cmd *cobra.Command, def *definition.File) {
	for _, name := range def.DefaultTTLs {
		cmd.PrintErrf("note: %s sets no ttl.state, so it keeps a row for the default of 30 days, and an event that comes later cannot meet it. "+
			"To choose, write ttl: {state: 30d} or ttl: {state: forever}.\n", name)
	}
}

func printGenerated(cmd *cobra.Command, dir string, result generate.Result) {
	out := cmd.OutOrStdout()
	for _, change := range result.Changes {
		fmt.Fprintln(out, change)
		for _, line := range change.Labels() {
			fmt.Fprintln(out, " ", line)
		}
	}
	for _, path := range result.Written {
		fmt.Fprintln(out, "wrote", path)
	}
	for _, path := range result.Removed {
		fmt.Fprintln(out, "removed", path)
	}
	if len(result.Changes) == 0 {
		fmt.Fprintf(out, "nothing changed: the migrations in %s match the definition\n", dir)
		return
	}
	cmd.PrintErrf("Review it, then run: pgjoin migrate up --dir %s\n", dir)
	if slices.ContainsFunc(result.Changes, generate.Change.Upgrades) {
		cmd.PrintErrln("Replace the workers of the earlier release first: they stop once the database is migrated.")
	}
	for _, change := range result.Changes {
		if join, needed := change.Rebuilds(); needed {
			cmd.PrintErrf("and then: pgjoin rebuild %s\n", join)
		}
	}
}
