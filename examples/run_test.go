package examples_test

import (
	"bytes"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/app/files"
	"github.com/pgjoin/pgjoin/internal/app/run"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// The flag -update leaves expected.txt alone, so that a change to a template cannot bless a wrong result.
var rewrite = flag.Bool("rewrite-output", false, "rewrite the examples' expected.txt")

func TestEveryExamplePrintsItsExpectedOutput(t *testing.T) {
	definitions, err := filepath.Glob("*/joins.yaml")
	if err != nil || len(definitions) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, path := range definitions {
		dir := filepath.Dir(path)
		t.Run(dir, func(t *testing.T) {
			t.Parallel()
			got, expected := runExample(t, dir), filepath.Join(dir, "expected.txt")
			if *rewrite {
				testenv.Must(t, os.WriteFile(expected, []byte(got), 0o600))
			}
			if want := read(t, expected); got != want {
				t.Errorf("printed\n%s\nbut %s has\n%s", got, expected, want)
			}
		})
	}
}

// runExample returns what `pgjoin run` prints. The examples share a Postgres, but each has its own embedded NATS,
// since they all read the default stream.
func runExample(t *testing.T, dir string) string {
	t.Helper()
	def, err := definition.Load(filepath.Join(dir, "joins.yaml"))
	testenv.Must(t, err)
	var stdout bytes.Buffer
	stderr := term.New(t.Output())
	rejected, err := run.Run(t.Context(), run.Job{
		Files:       files.Files{Definition: def, Inputs: inputs(t, dir), Stderr: stderr},
		DatabaseURL: testenv.Database(t),
		Format:      output.Table,
		Stdout:      &stdout,
		Log:         slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	testenv.Must(t, err)
	if rejected {
		t.Error("some events were rejected")
	}
	return stdout.String()
}

// inputs lists an example's events.jsonl and its EVENT.csv files.
func inputs(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testenv.Must(t, err)
	var args []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if event, ok := strings.CutSuffix(entry.Name(), ".csv"); ok {
			args = append(args, event+"="+path)
		} else if entry.Name() == "events.jsonl" {
			args = append(args, path)
		}
	}
	return args
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}
