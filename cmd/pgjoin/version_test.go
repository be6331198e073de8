package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
)

// printed runs a command that needs no server in this process.
func printed(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	if code := execute(t.Context(), root); code != 0 {
		t.Fatalf("%q exited with %d: %s", args, code, &stderr)
	}
	return stdout.String()
}

func TestVersionNamesTheLastMigration(t *testing.T) {
	own, err := migrations.List(os.DirFS("../../migrations"))
	testenv.Must(t, err)
	text := printed(t, "version")
	testenv.Contains(t, text, "pgjoin ", "\ncommit ", fmt.Sprintf("\nschema %d\n", own[len(own)-1].Version))
	if byFlag := printed(t, "--version"); byFlag != text {
		t.Errorf("--version printed %q, and version %q", byFlag, text)
	}
}

func TestLinkerFlagsWinOverTheBuildInfo(t *testing.T) {
	checkout := func(modified string) *debug.BuildInfo {
		return &debug.BuildInfo{
			Main:     debug.Module{Version: "v0.3.0"},
			Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.modified", Value: modified}},
		}
	}
	for _, c := range []struct {
		linked build
		info   *debug.BuildInfo
		want   build
	}{
		{build{}, &debug.BuildInfo{}, build{"(devel)", "unknown"}},
		{build{}, checkout("false"), build{"v0.3.0", "abc"}},
		{build{}, checkout("true"), build{"v0.3.0", "abc (modified)"}},
		{build{"v1.0.0", "def"}, checkout("true"), build{"v1.0.0", "def"}},
	} {
		if got := c.linked.completedBy(c.info); got != c.want {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}
