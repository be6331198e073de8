package testenv

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testservers"
)

const (
	citusImageVariable = "PGJOIN_CITUS_IMAGE"
	citusImage         = "citusdata/citus:13.2.0"
)

var citusSettings = map[string]string{
	"shared_preload_libraries": "citus",
	"max_connections":          testservers.MaxConnections,
	// Each database has a maintenance daemon.
	"max_worker_processes":      "100",
	"max_prepared_transactions": "600",
	// Shards move by logical replication.
	"wal_level": "logical",
	// With the default, CREATE EXTENSION makes a certificate and turns TLS on.
	"citus.node_conninfo": "sslmode=disable",
	"timezone":            "UTC",
}

// nodeMaker starts the servers of one cluster. They ask for no password, so that any role that a test creates can go
// from one to another, and so they can be reached on loopback only.
type nodeMaker struct {
	durable bool
	atEnd   func(stop func() error)
	// These are for containers.
	image   string
	network *testcontainers.DockerNetwork
	started int
}

func startCluster(durable bool, atEnd func(stop func() error)) (*Cluster, error) {
	maker := &nodeMaker{durable: durable, atEnd: atEnd}
	start, source := maker.localNode, "the local stack"
	if os.Getenv(citusVariable) == "docker" {
		if err := maker.prepareContainers(); err != nil {
			return nil, fmt.Errorf("%s is docker, but: %w", citusVariable, err)
		}
		start, source = maker.containerNode, "containers of "+maker.image
	}
	testservers.Announce("Citus", source)
	servers := make([]*Node, 3)
	for i := range servers {
		var err error
		if servers[i], err = start(); err != nil {
			return nil, err
		}
	}
	return &Cluster{Coordinator: servers[0], Nodes: servers[1:], startNode: start}, nil
}

func (m *nodeMaker) localNode() (*Node, error) {
	dir, err := stack.TempDir()
	if err != nil {
		return nil, err
	}
	m.atEnd(dir.Close)
	node := &Node{Host: testservers.Loopback}
	if node.Port, err = freePort(); err != nil {
		return nil, err
	}
	options := stack.PostgresOptions{
		Dir: dir.Path, Port: node.Port, Durable: m.durable, Trust: true, Settings: citusSettings, Log: slog.Default(),
	}
	node.Restart = func() error {
		pg, err := stack.StartPostgres(context.Background(), options)
		if err == nil {
			node.url, node.Crash = pg.URL(), pg.Crash
		}
		return err
	}
	if err := node.Restart(); err != nil {
		return nil, fmt.Errorf("start a local Citus node (%s=docker needs no Citus installed): %w", citusVariable, err)
	}
	m.atEnd(func() error { return node.Crash() })
	return node, nil
}

var givenPorts sync.Map

// FreePort is below the ports that the system hands out, so that no connection takes it while its server is down.
func FreePort(t testing.TB) int {
	t.Helper()
	return shared(t, freePort)
}

// FreeAddress is a FreePort on loopback.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return net.JoinHostPort(testservers.Loopback, strconv.Itoa(FreePort(t)))
}

func freePort() (int, error) {
	var err error
	for range 100 {
		port := 20000 + rand.IntN(10000)
		if _, given := givenPorts.LoadOrStore(port, true); given {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(testservers.Loopback, strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func (m *nodeMaker) prepareContainers() error {
	ctx := context.Background()
	m.image = cmp.Or(os.Getenv(citusImageVariable), citusImage)
	if err := testservers.EnsureImage(ctx, m.image); err != nil {
		return err
	}
	labels, err := testservers.OwnerLabels()
	if err != nil {
		return err
	}
	if m.network, err = network.New(ctx, network.WithLabels(labels)); err != nil {
		return err
	}
	m.atEnd(func() error { return m.network.Remove(ctx) })
	return nil
}

func (m *nodeMaker) containerNode() (*Node, error) {
	ctx := context.Background()
	settings, command := maps.Clone(citusSettings), []string{"postgres"}
	if !m.durable {
		settings["fsync"], settings["full_page_writes"] = "off", "off"
	}
	for name, value := range settings {
		command = append(command, "-c", name+"="+value)
	}
	node := &Node{Host: fmt.Sprint("node-", m.started), Port: 5432}
	m.started++
	started, err := testservers.StartContainer(ctx, m.image, testservers.PostgresPort, m.atEnd,
		testcontainers.WithEnv(map[string]string{
			"POSTGRES_HOST_AUTH_METHOD": "trust",
			"POSTGRES_INITDB_ARGS":      testservers.InitdbArgs,
			// The official image creates the extension in this database, which leaves "postgres" without it.
			"POSTGRES_DB": "unused",
		}),
		testcontainers.WithCmd(command...), network.WithNetwork([]string{node.Host}, m.network),
		testservers.PublishOnLoopback(testservers.PostgresPort), testservers.WaitForPostgres())
	if err != nil {
		return nil, err
	}
	// Each start publishes another port.
	locate := func() error {
		port, err := started.MappedPort(ctx, testservers.PostgresPort)
		node.url = "postgres://postgres@" + net.JoinHostPort(testservers.Loopback, port.Port()) + "/postgres?sslmode=disable"
		return err
	}
	node.Crash = func() error {
		engine, err := testservers.Engine()
		if err == nil {
			_, err = engine.ContainerStop(ctx, started.GetContainerID(), client.ContainerStopOptions{Signal: "SIGKILL"})
		}
		return err
	}
	node.Restart = func() error {
		if err := started.Start(ctx); err != nil {
			return err
		}
		return locate()
	}
	return node, locate()
}
