package main

import (
	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/files"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/internal/term"
)

func newPublishCommand() *cobra.Command {
	var (
		inputs files.Files
		path   string
		again  bool
	)
	cmd := &cobra.Command{
		Use:   "publish INPUT...",
		Short: "Send files of events to NATS",
		Long: `Publish puts each record of the files on its stream, as one message.

` + inputHelp + `

With --definition, events go to their own sources, and each is checked as the joins
will read it. Without it they go to stream PGJOIN, and only unreadable records are found.

Run again after an interruption, from any machine, it sends only what the stream
lacks. A file is known by its bytes and its EVENT, so one that has changed or grown
is new, and is sent in full. Standard input and pipes are always sent in full.`,
		Example: `  pgjoin publish events.jsonl
  pgjoin publish order=orders.csv payment=payments.csv --definition joins.yaml
  tail -f events.jsonl | pgjoin publish - --nats-url nats://127.0.0.1:4222`,
		Args: needArgs(1, "at least one input"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			inputs.Inputs, inputs.Stdin, inputs.Stderr = args, cmd.InOrStdin(), term.New(cmd.ErrOrStderr())
			if inputs.Mode = publish.Resume; again {
				inputs.Mode = publish.Again
			}
			if path != "" {
				if inputs.Definition, err = definition.Load(path); err != nil {
					return err
				}
			}
			return rejection(files.Publish(cmd.Context(), natsURL(cmd), inputs))
		},
	}
	cmd.Flags().StringVar(&path, "definition", "", "the definition `file` that declares the events")
	cmd.Flags().BoolVar(&again, "again", false, "send every record, even if it was published before")
	addInputFlags(cmd, &inputs)
	addNATSFlag(cmd)
	return cmd
}
