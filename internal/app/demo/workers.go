package demo

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/app/worker"
)

// child is `pgjoin worker` in a process of its own.
type child struct {
	*worker.Process
	name string
	log  bytes.Buffer // read only after the process has ended
}

func startWorker(name string, s *session.Session, privateNATS bool) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{name: name}
	cmd := worker.Command(self, s.DatabaseURL, s.NATSURL, worker.Environ(privateNATS), "--id", name, "--lease", "3s", "--log-level", "warn")
	cmd.Stderr = &c.log
	c.Process, err = worker.Start(context.Background(), cmd)
	return c, err
}

// failure is nil while the process runs.
func (c *child) failure() error {
	if !c.Ended() {
		return nil
	}
	return fmt.Errorf("%s ended early with %s\n%s", c.name, c.Cmd.ProcessState, c.log.Bytes())
}
