package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/demo"
	"github.com/pgjoin/pgjoin/internal/conn"
)

func newTrafficCommand() *cobra.Command {
	var rate float64
	cmd := &cobra.Command{
		Use:   "traffic",
		Short: "Send example orders and payments to NATS",
		Long: `Traffic publishes made-up events for the orders example to stream PGJOIN, until
interrupted. Some payments come before their order, and some orders are never paid.`,
		Example: "  pgjoin traffic --rate 500 --nats-url nats://127.0.0.1:4222",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkRate(rate); err != nil {
				return err
			}
			js, err := conn.NATS(natsURL(cmd))
			if err != nil {
				return err
			}
			defer js.Conn().Close()
			return demo.Traffic(cmd.Context(), js, rate, textLog(cmd.ErrOrStderr(), slog.LevelInfo))
		},
	}
	addRateFlag(cmd, &rate)
	addNATSFlag(cmd)
	return cmd
}

func addRateFlag(cmd *cobra.Command, rate *float64) {
	cmd.Flags().Float64Var(rate, "rate", 50, "example `events` a second")
}

func checkRate(rate float64) error {
	if rate > 0 && rate <= 1e6 {
		return nil
	}
	return usageError("--rate must be above 0 and at most 1000000, not %v", rate)
}
