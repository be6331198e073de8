package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/bench"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestCompletionScriptsAskTheProgram(t *testing.T) {
	testenv.Contains(t, printed(t, "--help"), "\n  completion ", "\n  version ")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		testenv.Contains(t, printed(t, "completion", shell), "pgjoin", cobra.ShellCompRequestCmd)
	}
}

func TestCompletionOffersWhatFits(t *testing.T) {
	const (
		words       = cobra.ShellCompDirectiveNoFileComp
		extensions  = cobra.ShellCompDirectiveFilterFileExt
		directories = cobra.ShellCompDirectiveFilterDirs
		files       = cobra.ShellCompDirectiveDefault
	)
	for line, want := range map[string]struct {
		offered string
		as      cobra.ShellCompDirective
	}{
		"migrate":                      {"up down status", words},
		"run":                          {"yaml yml", extensions},
		"generate":                     {"yaml yml", extensions},
		"publish --definition":         {"yaml yml", extensions},
		"run joins.yaml":               {"", files},
		"publish":                      {"", files},
		"generate joins.yaml":          {"", words},
		"explain":                      {"", words},
		"migrate up --dir":             {"", directories},
		"run --format":                 {"table csv jsonl parquet", words},
		"export j -f":                  {"table csv jsonl parquet", words},
		"check --decimal-mark":         {"point comma", words},
		"worker --log-level":           {"debug info warn error", words},
		"worker --log-format":          {"text json", words},
		"dead-letters replay --reason": {"invalid unknown_type no_key late future expired failed", words},
		"bench --kind":                 {strings.Join(bench.Kinds(), " ") + " all", words},
	} {
		// The empty last word is the one to complete.
		answer := printed(t, strings.Split(cobra.ShellCompNoDescRequestCmd+" "+line+" ", " ")...)
		got := strings.Join(strings.Fields(answer), " ")
		if wanted := strings.TrimSpace(fmt.Sprintf("%s :%d", want.offered, want.as)); got != wanted {
			t.Errorf("after %q: got %q, want %q", line, got, wanted)
		}
	}
}
