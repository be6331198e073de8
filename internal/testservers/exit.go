package testservers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pgjoin/pgjoin/internal/app/stack"
)

const (
	janitorVariable = "PGJOIN_TEST_JANITOR"
	// shutdownTime lets the local Postgres, which is told when its parent dies, stop writing to its directory.
	shutdownTime = 500 * time.Millisecond
)

var (
	stopsMu sync.Mutex
	stops   []func() error
	// janitorInput is kept so that the garbage collector does not close it.
	janitorInput io.Writer
)

// AtExit adds to what Stop does.
func AtExit(stop func() error) {
	stopsMu.Lock()
	defer stopsMu.Unlock()
	stops = append(stops, stop)
}

// Stop ends whatever was started. It is for a TestMain.
func Stop() (err error) {
	stopsMu.Lock()
	defer stopsMu.Unlock()
	for _, stop := range slices.Backward(stops) {
		err = errors.Join(err, stop())
	}
	return err
}

// StartJanitor stands in for Stop, since a test binary without a TestMain has no hook for its end. It runs the binary again, as a
// process that waits for this one to end, however it ends, and then removes its containers and directories.
var StartJanitor = sync.OnceValue(func() error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find the test binary: %w", err)
	}
	janitor := exec.Command(self)
	janitor.Env = append(os.Environ(), janitorVariable+"=1")
	if janitorInput, err = janitor.StdinPipe(); err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return fmt.Errorf("start the process that removes the servers: %w", err)
	}
	return nil
})

// noteContainers spares the janitor a search for Docker where there was no container.
func noteContainers() {
	if janitorInput != nil {
		_, _ = io.WriteString(janitorInput, "containers") // If it has died, the next run removes them.
	}
}

func init() {
	if os.Getenv(janitorVariable) == "" {
		return
	}
	signal.Ignore(os.Interrupt, syscall.SIGHUP, syscall.SIGTERM)
	noted, _ := io.Copy(io.Discard, os.Stdin)
	time.Sleep(shutdownTime)
	stack.ReapTempDirs()
	if host, err := os.Hostname(); err == nil && noted > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), readyTimeout)
		removeAbandoned(ctx, host)
		cancel()
	}
	os.Exit(0)
}
