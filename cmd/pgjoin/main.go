// Command pgjoin joins event streams inside PostgreSQL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitRejected = 3
)

// errRejected ends a command that has already said which input it rejected.
var errRejected = errors.New("some input was rejected")

// rejection turns the outcome of a command that reads input into its error.
func rejection(rejected bool, err error) error {
	if err == nil && rejected {
		return errRejected
	}
	return err
}

func main() {
	os.Exit(execute(interruptible(), newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "pgjoin",
		Short: "Stream joins that live in PostgreSQL",
		Long: `pgjoin reads events from NATS JetStream and keeps their joins and aggregates
up to date in PostgreSQL, where you query them with SQL.

Exit codes: 0 success, 1 failure, 2 wrong usage, 3 some data needs attention, such as
input that was rejected.`,
		Example: `  pgjoin demo
  pgjoin init
  pgjoin run joins.yaml events.jsonl`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	cobra.EnableCommandSorting = false
	addGroup(root, "Try it:", newDemoCommand(), newInitCommand(), newSchemaCommand(), newCheckCommand(), newPlanCommand(),
		newRunCommand(), newDevCommand(), newServersCommand(), newTrafficCommand())
	addGroup(root, "Deploy it:", newGenerateCommand(), newMigrateCommand(), newWorkerCommand(), newPublishCommand(),
		newStatusCommand(), newExplainCommand(), newVerifyCommand(), newResyncCommand(), newGrantsCommand(), newDeadLettersCommand(), newExportCommand(),
		newRebuildCommand(), newEraseCommand(), newPauseCommand(), newResumeCommand(), newBenchCommand())
	root.AddCommand(newHealthcheckCommand())
	addVersion(root)
	addCompletions(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// execute runs the command line and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// Cobra's own errors have no type, but they all come before a command's RunE.
	started := false
	onRun(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	_, misused := errors.AsType[wrongUsage](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errRejected):
		return exitRejected
	case misused || !started:
		root.PrintErrf("pgjoin: %s\nRun '%s --help' for usage.\n", withoutAddresses(err.Error()), cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		root.PrintErrln("pgjoin: interrupted")
	case closedStdout(err):
		// The reader of the output has gone, and needs no message.
	default:
		root.PrintErrln("pgjoin:", err)
	}
	return exitFailure
}

func closedStdout(err error) bool {
	pathErr, ok := errors.AsType[*os.PathError](err)
	return ok && pathErr.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE)
}

func onRun(cmd *cobra.Command, notify func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			notify()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onRun(child, notify)
	}
}

// interruptible returns a context that the first SIGINT or SIGTERM cancels. The second ends the process.
func interruptible() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "pgjoin: interrupted again, stopping at once")
		os.Exit(exitFailure)
	}()
	return ctx
}
