//go:build unix

package faults

import (
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	// natsCommand makes the test binary a NATS server, which unlike an embedded one can be killed.
	natsCommand = "serve-nats"
	syncAlways  = "sync-always"
)

// serveNATS takes a directory, a port, the address of its hub and perhaps syncAlways. It ends on SIGTERM, or when the
// test does.
func serveNATS(args []string) {
	port, err := strconv.Atoi(args[1])
	if err != nil {
		log.Fatal(err)
	}
	srv, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: args[0], SyncAlways: args[len(args)-1] == syncAlways,
		JetStreamDomain: "leaf", LeafNode: server.LeafNodeOpts{
			ReconnectInterval: 50 * time.Millisecond,
			Remotes:           []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: args[2]}}}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	srv.Start()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (r *rig) natsStore() string { return filepath.Join(r.Dir, "nats") }

// startHub starts the server that holds the origin of a mirror. The workers' server is its leaf node.
func (r *rig) startHub() (url string) {
	leafPort := testenv.FreePort(r.t)
	hub, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, JetStreamDomain: workload.OriginDomain, StoreDir: r.t.TempDir(),
		LeafNode: server.LeafNodeOpts{Host: "127.0.0.1", Port: leafPort, NoAdvertise: true}, NoSigs: true,
	})
	testenv.Must(r.t, err)
	hub.Start()
	r.t.Cleanup(func() { hub.Shutdown(); hub.WaitForShutdown() })
	r.Await("the hub to start", func() bool { return hub.ReadyForConnections(time.Second) })
	r.hubLink = testenv.StartLink(r.t, address(leafPort))
	return hub.ClientURL()
}

func (r *rig) startNATS(options ...string) {
	self, err := os.Executable()
	testenv.Must(r.t, err)
	args := append([]string{natsCommand, r.natsStore(), strconv.Itoa(r.natsPort), r.hubLink.Listen}, options...)
	r.nats, r.natsStarted = r.Start(exec.Command(self, args...)), time.Now()
	r.Await("NATS to start", func() bool {
		conn, err := nats.Connect(address(r.natsPort))
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

func (r *rig) startPostgres() {
	pg, err := stack.StartPostgres(r.t.Context(), stack.PostgresOptions{
		Dir: r.Dir, Port: r.postgresPort, Durable: *long,
		// A small WAL bounds the time that each recovery and each backup takes.
		Settings: map[string]string{"shared_buffers": "512MB", "max_wal_size": "256MB", "work_mem": "32MB"},
	})
	testenv.Must(r.t, err)
	r.postgres = pg
	r.t.Cleanup(func() { testenv.Must(r.t, pg.Crash()) })
	if r.Pool != nil {
		r.Pool.Reset()
	}
}
