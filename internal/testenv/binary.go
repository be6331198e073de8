package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testservers"
)

// packageDir is taken before any test can change the working directory.
var packageDir, _ = filepath.Abs(".")

// Binary returns the path of the pgjoin command, built once per test binary.
func Binary(t testing.TB) string {
	t.Helper()
	return shared(t, binaryPath)
}

var binaryPath = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return build(packageDir, "")
	}
	return build(packageDir, filepath.Join(cache, "pgjoin-under-test"))
})

// releasedCommit is the last release.
const releasedCommit = "e2a80d130f53e89dbab3dec13b12f52fa4e14cb6"

// ReleasedBinary returns the path of the last release's pgjoin command. Building it needs git and the project's history.
func ReleasedBinary(t testing.TB) string {
	t.Helper()
	return shared(t, releasedPath)
}

var releasedPath = sync.OnceValues(func() (string, error) {
	dir, err := stack.TempDir()
	if err != nil {
		return "", err
	}
	testservers.AtExit(dir.Close)
	root, err := run(packageDir, "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", err
	}
	source := filepath.Join(dir.Path, "source")
	if _, err := run(root, "git", "clone", "--shared", "--no-checkout", ".", source); err != nil {
		return "", err
	}
	if _, err := run(source, "git", "checkout", releasedCommit); err != nil {
		return "", err
	}
	return build(source, "")
})

// build builds the command of the module that holds a directory. It starts from a hard link to the last build, if it is
// told where that is kept, since go build links anew only if its output is stale. Any failure there only costs time.
func build(source, last string) (string, error) {
	dir, err := stack.TempDir()
	if err != nil {
		return "", err
	}
	testservers.AtExit(dir.Close)
	path := filepath.Join(dir.Path, "pgjoin")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	_ = os.Link(last, path)
	// Leaving out debug information shortens the link.
	_, err = run(source, "go", "build", "-ldflags=-w", "-o", path, "github.com/pgjoin/pgjoin/cmd/pgjoin")
	if err == nil {
		_ = os.Remove(last)
		_ = os.Link(path, last)
	}
	return path, err
}

func run(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}
