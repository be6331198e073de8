package streams

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// unsafeVersion is as long as the real one, so that no message's size changes.
var unsafeVersion = "2.10.12"[:len(server.VERSION)]

// relabeller writes a real server's output with unsafeVersion for its version, while old is set.
type relabeller struct {
	io.Writer
	old *atomic.Bool
}

func (r relabeller) Write(data []byte) (int, error) {
	if r.old.Load() {
		data = bytes.ReplaceAll(data, []byte(`"`+server.VERSION+`"`), []byte(`"`+unsafeVersion+`"`))
	}
	return r.Writer.Write(data)
}

func relabel(t *testing.T, n *node, old *atomic.Bool) (url string) {
	listener, err := net.Listen("tcp", loopback+":0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	address := n.server.Addr().String()
	forward := func(client net.Conn) {
		defer client.Close()
		if upstream, err := net.Dial("tcp", address); err == nil {
			go func() { _, _ = io.Copy(upstream, client); _ = upstream.Close() }()
			_, _ = io.Copy(relabeller{client, old}, upstream)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return "nats://" + listener.Addr().String()
}

func TestAServerThatSkipsMessagesIsRefusedOnlyForSeveralFilters(t *testing.T) {
	t.Parallel()
	var old atomic.Bool
	n := startNode(t, &server.Options{JetStream: true})
	url := relabel(t, n, &old)
	split := newSite(t, url, "sources: {default: {lanes: {count: 2, token: 3}}}\n"+siteYAML)
	split.Start("worker")
	split.Await("SELECT count(*) FROM pgjoin.lanes WHERE lag_events = 0", "2")

	// The worker reconnects to an older server.
	n.stop()
	old.Store(true)
	n.start()
	split.Await("SELECT count(*) FROM pgjoin.lanes WHERE last_error LIKE '%upgrade to nats-server 2.10.14%'", "2")
	output, err := split.Try("worker", "--drain")
	if err == nil || !strings.Contains(output, "is on NATS "+unsafeVersion) {
		t.Errorf("the drain ended with %v:\n%s", err, output)
	}

	plain := newSite(t, relabel(t, startNode(t, &server.Options{JetStream: true}), &old), siteYAML)
	plain.Write("sales.jsonl", `{"n":1}`)
	plain.Run("publish", "order=sales.jsonl", "payment=sales.jsonl")
	plain.Run("worker", "--drain")
	plain.Expect("SELECT n FROM paid.results", "1")
}
