package testenv

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testservers"
)

const citusVariable = "PGJOIN_TEST_CITUS"

// Citus reports whether Database gives databases on a Citus cluster.
func Citus() bool { return os.Getenv(citusVariable) != "" }

// Cluster is a Citus coordinator and its nodes.
type Cluster struct {
	Coordinator *Node
	Nodes       []*Node
	startNode   func() (*Node, error) // nil for outside servers
	// Adding a node copies roles, which all databases share, so two at once would collide.
	registering sync.Mutex
}

// Node is one server of a Cluster.
type Node struct {
	// Host and Port are where the other servers reach it.
	Host string
	Port int
	// Crash ends the server with no checkpoint, and Restart starts it again on its data.
	Crash, Restart func() error
	url            string
}

// URL is that of a database on this server. It may change with a restart.
func (n *Node) URL(database string) string { return testservers.InDatabase(n.url, database) }

var sharedCluster = sync.OnceValues(func() (*Cluster, error) {
	choice := os.Getenv(citusVariable)
	if choice == "local" || choice == "docker" {
		return startCluster(false, testservers.AtExit)
	}
	return outsideCluster(strings.Fields(choice))
})

func outsideCluster(urls []string) (*Cluster, error) {
	wrong := fmt.Errorf("%s must be local, docker, or the postgres:// URLs of a coordinator and its nodes", citusVariable)
	if len(urls) < 2 {
		return nil, wrong
	}
	var servers []*Node
	for _, url := range urls {
		config, err := pgx.ParseConfig(url)
		if err != nil || !testservers.IsPostgresURL(url) {
			return nil, wrong
		}
		servers = append(servers, &Node{Host: config.Host, Port: int(config.Port), url: url})
	}
	testservers.Announce("Citus", "the cluster that "+citusVariable+" names")
	return &Cluster{Coordinator: servers[0], Nodes: servers[1:]}, nil
}

// PrivateCluster starts a coordinator and two nodes with durable commits, for a test that breaks or extends them. Their
// database "postgres" has no extension yet. They are containers if PGJOIN_TEST_CITUS is docker, and otherwise local.
func PrivateCluster(t testing.TB) *Cluster {
	t.Helper()
	return shared(t, func() (*Cluster, error) {
		return startCluster(true, func(stop func() error) {
			t.Cleanup(func() {
				if err := stop(); err != nil {
					t.Errorf("testenv: %v", err)
				}
			})
		})
	})
}

// Database returns the coordinator's URL of a new, empty database, which is dropped everywhere when the test ends.
func (c *Cluster) Database(t testing.TB) string {
	t.Helper()
	name := Name(t)
	for _, server := range c.servers() {
		testservers.CreateDatabase(t, server.url, name)
	}
	c.Install(t, name)
	return c.Coordinator.URL(name)
}

// Install gives a database, which every server has, the extension and the nodes.
func (c *Cluster) Install(t testing.TB, database string) {
	t.Helper()
	servers := c.servers()
	failures := make([]error, len(servers))
	var installing sync.WaitGroup
	for i, server := range servers {
		installing.Go(func() { failures[i] = testservers.Execute(server.URL(database), "CREATE EXTENSION citus") })
	}
	installing.Wait()
	err := errors.Join(failures...)
	if err == nil {
		err = testservers.Execute(c.Coordinator.URL(database),
			// Each shard is a table to create, so the default of 32 would be slow.
			"ALTER DATABASE "+database+" SET citus.shard_count = 4",
			fmt.Sprintf("SELECT citus_set_coordinator_host('%s', %d)", c.Coordinator.Host, c.Coordinator.Port))
	}
	if err == nil {
		err = c.register(database, c.Nodes...)
	}
	if err != nil {
		t.Fatalf("testenv: %v", err)
	}
}

// AddNode starts one more node of a private cluster, and registers it in the database "postgres".
func (c *Cluster) AddNode(t testing.TB) *Node {
	t.Helper()
	node, err := c.startNode()
	if err == nil {
		err = testservers.Execute(node.url, "CREATE EXTENSION citus")
	}
	if err == nil {
		err = c.register("postgres", node)
	}
	if err != nil {
		t.Fatalf("testenv: add a node: %v", err)
	}
	c.Nodes = append(c.Nodes, node)
	return node
}

func (c *Cluster) register(database string, nodes ...*Node) error {
	// The nodes keep their own passwords.
	statements := []string{"SET citus.enable_alter_role_propagation = off"}
	for _, node := range nodes {
		statements = append(statements, fmt.Sprintf("SELECT citus_add_node('%s', %d)", node.Host, node.Port))
	}
	c.registering.Lock()
	defer c.registering.Unlock()
	return testservers.Execute(c.Coordinator.URL(database), statements...)
}

func (c *Cluster) servers() []*Node { return append([]*Node{c.Coordinator}, c.Nodes...) }
