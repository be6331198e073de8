package main

import (
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/worker"
	"github.com/pgjoin/pgjoin/internal/term"
)

const drainWait = 30 * time.Second

// workerGCPercent is below Go's default, at which a backlog's full queues would take twice their size.
const workerGCPercent = 50

func newWorkerCommand() *cobra.Command {
	var (
		opts                  worker.Options
		level, format         string
		listen, token         string
		withAPI, dieWithStdin bool
	)
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run the joins that are in the database",
		Long: `Worker reads events from NATS and applies them to every join that it finds in the
database. It reads no file and keeps no state. Run several: they share the lanes,
and one takes over when another dies.

It waits for servers that are not up yet. SIGINT or SIGTERM stops it once the
batches under way have committed; a second signal ends it at once, which is safe too.

NATS credentials come from NATS_CREDS, NATS_USER, NATS_PASSWORD, NATS_TOKEN,
NATS_NKEY, NATS_CERT, NATS_KEY and NATS_CA.`,
		Example: `  pgjoin worker --listen :8080 --log-format json
  pgjoin worker --drain --database-url postgres://localhost/shop`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.BatchSize < 1 {
				return usageError("--batch-size must be at least 1, not %d", opts.BatchSize)
			}
			if opts.Lease < time.Second {
				return usageError("--lease must be at least 1s, not %s", opts.Lease)
			}
			if opts.Wait < 0 {
				return usageError("--wait cannot be negative")
			}
			if withAPI && listen == "" {
				return usageError("--api needs --listen, such as --listen 127.0.0.1:8080")
			}
			if !withAPI && cmd.Flag(tokenFlag).Changed {
				return usageError("--%s needs --api", tokenFlag)
			}
			if withAPI {
				if token, err = apiToken(cmd); err != nil {
					return err
				}
			}
			if opts.Drain && !cmd.Flag("wait").Changed {
				opts.Wait = drainWait
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(workerGCPercent)
			}
			stderr := term.New(cmd.ErrOrStderr())
			if opts.Log, err = newLog(stderr, level, format); err != nil {
				return err
			}
			if format == "text" {
				opts.Meter = stderr
			}
			if dieWithStdin {
				go func() {
					_, _ = io.Copy(io.Discard, cmd.InOrStdin())
					os.Exit(exitFailure)
				}()
			}
			opts.DatabaseURL, opts.NATSURL = databaseURL(cmd), natsURL(cmd)
			if listen != "" {
				if opts.HTTP, err = worker.Listen(listen, withAPI, token); err != nil {
					return withTokenAdvice(err)
				}
				defer opts.HTTP.Close()
				opts.Log.Info("serving HTTP", "address", opts.HTTP.Addr().String())
			}
			return worker.Run(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.Drain, "drain", false, "exit once every join has caught up")
	flags.StringVar(&listen, "listen", "", "serve /healthz, /readyz and /metrics on this `address`")
	flags.BoolVar(&withAPI, "api", false, "also serve /v1 and the console there; needs a token, except on loopback")
	flags.IntVar(&opts.BatchSize, "batch-size", 8000, "the most `events` in one transaction")
	flags.StringVar(&opts.ID, "id", "", "this worker's unique `name` in pgjoin.lanes (default: the host's, with a suffix)")
	flags.DurationVar(&opts.Wait, "wait", 0, "give up on a server that is not up after this long (default: never, or 30s with --drain)")
	flags.StringVar(&level, "log-level", "info", "the least `level` logged: debug, info, warn or error")
	flags.StringVar(&format, "log-format", "text", "the logs' `format`: text or json")
	flags.DurationVar(&opts.Lease, "lease", 6*time.Second, "how long a silent worker keeps its lanes before another takes them")
	flags.BoolVar(&dieWithStdin, "die-with-stdin", false, "exit at once when standard input closes")
	flags.Lookup("die-with-stdin").Hidden = true
	addDatabaseFlag(cmd)
	addNATSFlag(cmd)
	addTokenFlag(cmd)
	return cmd
}
