package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/bench"
	"github.com/pgjoin/pgjoin/internal/term/output"
)

// flagCompletions goes by name, since a flag means the same in every command that has it.
var flagCompletions = map[string]cobra.CompletionFunc{
	"format":       oneOf(string(output.Table), string(output.CSV), string(output.JSONL), string(output.Parquet)),
	"decimal-mark": oneOf("point", "comma"),
	"log-level":    oneOf("debug", "info", "warn", "error"),
	"log-format":   oneOf("text", "json"),
	"reason":       oneOf(strings.Split(reasons, ", ")...),
	"kind":         oneOf(append(bench.Kinds(), "all")...),
	"definition":   definitionFiles,
	"dir":          cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
}

var definitionFiles = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// addCompletions covers a command and those below it. No completion contacts a server.
func addCompletions(cmd *cobra.Command) {
	cmd.ValidArgsFunction = completeArgument
	for name, complete := range flagCompletions {
		if cmd.Flags().Lookup(name) != nil || cmd.PersistentFlags().Lookup(name) != nil {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
		}
	}
	for _, child := range cmd.Commands() {
		addCompletions(child)
	}
}

// completeArgument offers files where the command's usage line has them.
func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	switch {
	case len(args) == 0 && strings.Contains(cmd.Use, "joins.yaml"):
		return definitionFiles(cmd, args, typed)
	case strings.Contains(cmd.Use, "INPUT"):
		return nil, cobra.ShellCompDirectiveDefault
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}
