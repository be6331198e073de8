package stack

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NATSOptions configures StartNATS.
type NATSOptions struct {
	Dir  string // where JetStream keeps its files; "" is a temporary directory that Stop removes
	Port int    // 0 picks a free port
}

// NATS is a JetStream server inside this process.
type NATS struct {
	url  string
	stop func() error
}

// StartNATS returns once the server accepts connections.
func StartNATS(opts NATSOptions) (*NATS, error) {
	dir, err := claimDir(opts.Dir, "nats")
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	srv, err := server.NewServer(&server.Options{
		Host: loopback, Port: cmp.Or(opts.Port, server.RANDOM_PORT), JetStream: true, StoreDir: dir.Path, NoSigs: true,
	})
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", errors.Join(err, dir.Close()))
	}
	stop := sync.OnceValue(func() error {
		srv.Shutdown()
		srv.WaitForShutdown()
		return dir.Close()
	})
	fatal := make(fatalLogger, 1)
	srv.SetLogger(fatal, false, false)
	srv.Start()

	timeout := time.After(startTimeout)
	for !srv.ReadyForConnections(25 * time.Millisecond) {
		select {
		case cause := <-fatal:
			return nil, errors.Join(fmt.Errorf("start NATS: %s", cause), stop())
		case <-timeout:
			return nil, errors.Join(fmt.Errorf("start NATS: not ready after %s", startTimeout), stop())
		default:
		}
	}
	return &NATS{url: srv.ClientURL(), stop: stop}, nil
}

// URL is the address for clients.
func (n *NATS) URL() string { return n.url }

// Stop shuts the server down. It may be called more than once.
func (n *NATS) Stop() error { return n.stop() }

// fatalLogger keeps the first fatal message, which is the only way the server says why it did not start.
type fatalLogger chan string

func (l fatalLogger) Fatalf(format string, args ...any) {
	select {
	case l <- fmt.Sprintf(format, args...):
	default:
	}
}

func (fatalLogger) Noticef(string, ...any) {}
func (fatalLogger) Warnf(string, ...any)   {}
func (fatalLogger) Errorf(string, ...any)  {}
func (fatalLogger) Debugf(string, ...any)  {}
func (fatalLogger) Tracef(string, ...any)  {}
