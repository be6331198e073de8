//go:build unix

package faults

import (
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	// natsCommand makes the test binary a NATS server, which unlike an embedded one can be killed.
	natsCommand = "serve-nats"
	syncAlways  = "sync-always"
)

// serveNATS takes a directory, a port and perhaps syncAlways. It ends on SIGTERM, or when the test does.
func serveNATS(args []string) {
	port, err := strconv.Atoi(args[1])
	if err != nil {
		log.Fatal(err)
	}
	srv, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: args[0], SyncAlways: args[len(args)-1] == syncAlways,
	})
	if err != nil {
		log.Fatal(err)
	}
	srv.Start()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (r *rig) startNATS(options ...string) {
	self, err := os.Executable()
	testenv.Must(r.t, err)
	args := append([]string{natsCommand, filepath.Join(r.Dir, "nats"), strconv.Itoa(r.natsPort)}, options...)
	r.nats = r.Start(exec.Command(self, args...))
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

// startLink returns a proxy to a port, which can be made to fail.
func (r *rig) startLink(port int) *toxiproxy.Proxy {
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	link := toxiproxy.NewProxy(api, strconv.Itoa(port), testenv.FreeAddress(r.t), address(port))
	testenv.Must(r.t, link.Start())
	r.t.Cleanup(link.Stop)
	return link
}

// poison adds a toxic, given as the members of its JSON object, until cure is called.
func (r *rig) poison(link *toxiproxy.Proxy, toxic string) (cure func()) {
	added, err := link.Toxics.AddToxicJson(strings.NewReader("{" + toxic + "}"))
	testenv.Must(r.t, err)
	return func() { testenv.Must(r.t, link.Toxics.RemoveToxic(r.t.Context(), added.Name)) }
}
