// Package testenv gives tests a real Postgres and a real NATS, and the means to drive them and the pgjoin command. Each
// server starts on first use, once per test binary.
package testenv

import (
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testservers"
)

var underMain atomic.Bool

// Main is Suite.Main with the defaults.
func Main(m *testing.M) { Suite{}.Main(m) }

// Suite says how a package's tests run.
type Suite struct {
	// With -short and no -run, the tests are those that match Quick and not Slow. An empty pattern leaves none out.
	Quick, Slow string
	// Parallel is for tests that mostly wait, so that more run at once than a small machine has cores.
	Parallel int
}

// None is the Quick of a package whose tests are all slow. Nothing is then started or built.
const None = "^$"

// Main runs the tests, stops whatever they started, and exits. Call it from TestMain.
func (s Suite) Main(m *testing.M) {
	flag.Parse()
	if s.Parallel > 0 {
		DefaultFlag("test.parallel", strconv.Itoa(s.Parallel))
	}
	if testing.Short() && flag.Lookup("test.run").Value.String() == "" {
		DefaultFlag("test.run", s.Quick)
		DefaultFlag("test.skip", s.Slow)
	}
	underMain.Store(true)
	code := m.Run()
	if err := testservers.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

// DefaultFlag sets a flag that the command line does not give.
func DefaultFlag(name, value string) {
	flag.Parse()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if !given {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
}

// shared returns something that lives until Main ends, or fails the test.
func shared[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	if !underMain.Load() {
		t.Fatal("testenv: this package needs func TestMain(m *testing.M) { testenv.Main(m) }")
	}
	value, err := get()
	if err != nil {
		t.Fatalf("testenv: %v", err)
	}
	return value
}

// Database returns the URL of a new, empty database, which is dropped when the test ends. If Citus is true, it is on
// a coordinator with its nodes registered.
func Database(t testing.TB) string {
	t.Helper()
	if Citus() {
		return shared(t, sharedCluster).Database(t)
	}
	return testservers.CreateDatabase(t, shared(t, testservers.PostgresURL), Name(t))
}

// NATS returns the URL of the JetStream server that all tests of the binary share. Name keeps them apart.
func NATS(t testing.TB) string {
	t.Helper()
	return shared(t, testservers.NATSURL)
}

// Name returns a new lower-case identifier, fit for a stream, a subject token or an unquoted SQL name. It is random,
// since test binaries may share outside servers.
func Name(testing.TB) string {
	return "t" + strings.ToLower(rand.Text()[:12])
}
