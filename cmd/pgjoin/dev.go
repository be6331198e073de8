package main

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/internal/app/demo"
	"github.com/pgjoin/pgjoin/internal/app/dev"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func newDevCommand() *cobra.Command {
	var (
		opts    dev.Options
		traffic bool
		rate    float64
	)
	cmd := &cobra.Command{
		Use:   "dev [joins.yaml]",
		Short: "Keep a local Postgres, NATS and worker running",
		Long: `Dev starts a private Postgres, NATS and a worker, prints their addresses, and runs
until interrupted. Without a file it takes ./joins.yaml, or else the orders example.

The data is kept in .pgjoin/ from one start to the next. A start applies changed
TTLs to it; any other change to the definition needs --reset.`,
		Example: `  pgjoin dev --traffic
  pgjoin dev joins.yaml
  pgjoin dev joins.yaml --reset`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Reset && (opts.DatabaseURL != "" || opts.NATSURL != "") {
				return usageError("--reset deletes only the private servers' data: leave out --database-url and --nats-url")
			}
			if err := checkRate(rate); err != nil {
				return err
			}
			if opts.APIToken, err = apiToken(cmd); err != nil {
				return err
			}
			opts.Stdout, opts.Log = cmd.OutOrStdout(), textLog(cmd.ErrOrStderr(), slog.LevelInfo)
			if opts.Definition, err = devDefinition(args, opts.Log); err != nil {
				return err
			}
			if traffic || cmd.Flag("rate").Changed {
				if err := demo.CheckTraffic(opts.Definition); err != nil {
					return usageError("%w", err)
				}
				opts.TrafficRate = rate
			}
			return withTokenAdvice(dev.Run(cmd.Context(), opts))
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&traffic, "traffic", false, "keep example orders and payments coming")
	flags.BoolVar(&opts.Reset, "reset", false, "delete the data in .pgjoin/ and start afresh")
	flags.StringVar(&opts.Listen, "listen", "127.0.0.1:0", "serve the console and the API on this `address`; port 0 is any free one")
	addTokenFlag(cmd)
	addRateFlag(cmd, &rate)
	addOutsideFlags(cmd, &opts.DatabaseURL, &opts.NATSURL)
	return cmd
}

func devDefinition(args []string, log *slog.Logger) (*definition.File, error) {
	if len(args) > 0 {
		return definition.Load(args[0])
	}
	if _, err := os.Lstat("joins.yaml"); !errors.Is(err, fs.ErrNotExist) {
		return definition.Load("joins.yaml")
	}
	log.Info("there is no joins.yaml here, so this is the orders example")
	return examples.Orders()
}
