package pgjointest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/pgjoin/pgjoin"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/pgjointest"
)

func TestMain(m *testing.M) { testenv.Suite{Quick: "TwoDays|Difference"}.Main(m) }

const shop = "testdata/joins.yaml"

func write(t testing.TB, definition string) (path string) {
	path = filepath.Join(t.TempDir(), "joins.yaml")
	testenv.Must(t, os.WriteFile(path, []byte(definition), 0o600))
	return path
}

func generated(t *testing.T, definition string) (migrations string) {
	def, err := pgjoin.Load(write(t, definition))
	testenv.Must(t, err)
	migrations = t.TempDir()
	_, err = def.Generate(migrations, pgjoin.GenerateOptions{})
	testenv.Must(t, err)
	return migrations
}

func start(t *testing.T, definition string, options ...pgjointest.Option) *pgjointest.Env {
	t.Helper()
	t.Parallel()
	return pgjointest.Start(t, write(t, definition), options...)
}

// doomed is a test whose failures are expected, and are kept for the real test to look at.
type doomed struct {
	testing.TB
	failure string
}

func (d *doomed) Fatalf(format string, args ...any) {
	d.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (d *doomed) fails(step func(), parts ...string) {
	d.Helper()
	d.failure = ""
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		step()
	}()
	if <-ended; d.failure == "" {
		d.TB.Fatalf("the test did not fail; want %q", parts)
	}
	testenv.Contains(d.TB, d.failure, parts...)
}
