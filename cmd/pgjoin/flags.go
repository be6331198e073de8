package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/conn"
)

const (
	databaseFlag = "database-url"
	natsFlag     = "nats-url"
)

type wrongUsage struct{ error }

// usageError formats an error that exits with code 2.
func usageError(format string, args ...any) error {
	return wrongUsage{fmt.Errorf(format, args...)}
}

// addDatabaseFlag leaves the environment out of the default, where --help would show its password.
func addDatabaseFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().String(databaseFlag, "", "Postgres `URL` (default: $DATABASE_URL, then the PG* variables)")
}

// databaseURL is empty when neither the flag nor DATABASE_URL is set; pgx then reads the PG* variables.
func databaseURL(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag(databaseFlag).Value.String(), os.Getenv("DATABASE_URL"))
}

func addNATSFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().String(natsFlag, "", "NATS `URL` (default: $NATS_URL, then nats://127.0.0.1:4222)")
	addJetStreamFlags(cmd)
}

// addJetStreamFlags has each flag set its variable, which is how it also reaches the workers that a command starts.
func addJetStreamFlags(cmd *cobra.Command) {
	add := func(name, variable, usage string) {
		cmd.PersistentFlags().Func(name, usage+" (default: $"+variable+")", func(value string) error { return os.Setenv(variable, value) })
	}
	add("js-domain", conn.DomainVariable, "the JetStream `domain` to use, as from a leaf node")
	add("js-api-prefix", conn.APIPrefixVariable, "the subject `prefix` under which JetStream's API is imported")
}

func natsURL(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag(natsFlag).Value.String(), os.Getenv("NATS_URL"))
}

// addOutsideFlags is for commands that start servers of their own, and so never read addresses from the environment.
func addOutsideFlags(cmd *cobra.Command, database, nats *string) {
	cmd.Flags().StringVar(database, databaseFlag, "", "use the Postgres at this `URL` in place of a private one")
	cmd.Flags().StringVar(nats, natsFlag, "", "use the NATS at this `URL` in place of a private one")
	addJetStreamFlags(cmd)
}

// needArgs says what is missing, where cobra would only count.
func needArgs(least int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return usageError("%s needs %s", cmd.Name(), what)
		}
		return nil
	}
}

// withoutAddresses hides what may be a password in a usage error, which quotes an address given without its flag.
func withoutAddresses(message string) string {
	return credentials.ReplaceAllString(message, "${1}xxxxx")
}

var credentials = regexp.MustCompile(`(?i)(://|password=)[^\s"]*`)
