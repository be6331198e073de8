package streams

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const loopback = "127.0.0.1"

// node is a NATS server that can be started again on the same ports.
type node struct {
	t       *testing.T
	options server.Options
	server  *server.Server
}

// startNodes starts one server, or a cluster.
func startNodes(t *testing.T, count int, configure ...func(*server.Options)) []*node {
	nodes := make([]*node, count)
	var routes []string
	for i := range nodes {
		nodes[i] = &node{t: t, options: server.Options{
			ServerName: fmt.Sprint("node", i), Host: loopback, Port: testenv.FreePort(t), JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
		}}
		if count > 1 {
			nodes[i].options.Cluster = server.ClusterOpts{Name: "shop", Host: loopback, Port: testenv.FreePort(t)}
			routes = append(routes, fmt.Sprintf("nats://%s:%d", loopback, nodes[i].options.Cluster.Port))
		}
	}
	for _, n := range nodes {
		if count > 1 {
			n.options.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		}
		for _, change := range configure {
			change(&n.options)
		}
		n.start()
		t.Cleanup(n.stop)
	}
	return nodes
}

func (n *node) start() {
	var err error
	n.server, err = server.NewServer(n.options.Clone())
	testenv.Must(n.t, err)
	n.server.Start()
	if !n.server.ReadyForConnections(testenv.Patience) {
		n.t.Fatalf("%s did not start", n.options.ServerName)
	}
}

func (n *node) stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

func urlOf(nodes []*node) string {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.server.ClientURL())
	}
	return strings.Join(urls, ",")
}
