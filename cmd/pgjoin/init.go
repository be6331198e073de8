package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/internal/admin/tables"
)

func newInitCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "init [joins.yaml]",
		Short: "Write a starter definition file",
		Long: `Writes a commented definition that joins orders to payments and works as it is.
Beside it goes joins.schema.json, for editors. It never overwrites a file.

With --table, it declares those tables of the database instead. If the file exists,
it prints their declarations for you to add.`,
		Example: `  pgjoin init
  pgjoin init shop.yaml
  pgjoin init --table public.customers --table public.orders`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			path, text, events := definitionArgument(args), examples.StarterYAML, ""
			if len(names) > 0 {
				var joins string
				if events, joins, err = tables.Declare(cmd.Context(), databaseURL(cmd), names); err != nil {
					return err
				}
				text = []byte("# yaml-language-server: $schema=joins.schema.json\n# Try it with: pgjoin generate && pgjoin migrate up && pgjoin worker\n\n" + events + joins)
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) && events != "" {
				cmd.PrintErrf("%s exists and was left as it is. Add this to it:\n", path)
				_, err = fmt.Fprint(cmd.OutOrStdout(), events)
				return err
			} else if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists and was left as it is: name another file, as in `pgjoin init other.yaml`", path)
			} else if err != nil {
				return err
			}
			_, err = file.Write(text)
			if err := errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote %s\n", path)
			cmd.PrintErrln("Its first lines say how to try it.")
			return writeSchemaBeside(cmd, path)
		},
	}
	cmd.Flags().StringArrayVar(&names, "table", nil, "declare this `table` from the database; repeat it for several")
	addDatabaseFlag(cmd)
	return cmd
}
