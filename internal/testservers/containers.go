package testservers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/pgjoin/pgjoin/internal/app/stack"
)

const (
	// answerTimeout is how long the engine or a registry may be silent before it counts as absent.
	answerTimeout = 10 * time.Second
	pullTimeout   = 5 * time.Minute
	readyTimeout  = 2 * time.Minute

	addressVariable = "TESTCONTAINERS_HOST_OVERRIDE"
	Loopback        = "127.0.0.1"

	PostgresPort = "5432/tcp"
	// InitdbArgs give the same order of text as on the local stack.
	InitdbArgs = "--no-sync --encoding=UTF8 --lc-collate=C"

	hostLabel  = "pgjoin.test.host"
	ownerLabel = "pgjoin.test.owner"
)

// Engine connects to Docker once.
var Engine = sync.OnceValues(func() (engine *testcontainers.DockerClient, err error) {
	// testcontainers panics when it finds no engine.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	// Its reaper needs an image from a registry, so removeAbandoned does that job unless the user asks otherwise.
	if err := setDefault("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	if engine, err = testcontainers.NewDockerClientWithOpts(ctx); err != nil {
		return nil, err
	}
	about, err := engine.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	// In a container, testcontainers looks for published ports at a gateway, even if the engine is in there with us.
	if host, _ := os.Hostname(); about.Info.Name == host && strings.HasPrefix(engine.DaemonHost(), "unix:") {
		return engine, setDefault(addressVariable, Loopback)
	}
	return engine, nil
})

func setDefault(variable, value string) error {
	if _, chosen := os.LookupEnv(variable); chosen {
		return nil
	}
	return os.Setenv(variable, value)
}

// EnsureImage pulls a missing image itself, with one attempt: testcontainers would retry until its context ends.
func EnsureImage(ctx context.Context, image string) error {
	engine, err := Engine()
	if err != nil {
		return fmt.Errorf("no Docker engine: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	if _, err := engine.ImageInspect(ctx, image); err == nil {
		return nil
	}
	silence := time.AfterFunc(answerTimeout, cancel)
	pull, err := engine.ImagePull(ctx, image, client.ImagePullOptions{})
	silence.Stop()
	if err == nil {
		defer pull.Close()
		err = pull.Wait(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot pull %s: %w", image, err)
	}
	return nil
}

func postgresContainer(ctx context.Context, image string) (string, error) {
	password := rand.Text()
	address, err := runContainer(ctx, image, PostgresPort,
		testcontainers.WithEnv(map[string]string{
			"POSTGRES_PASSWORD": password, "POSTGRES_INITDB_ARGS": InitdbArgs, "PGDATA": "/memory/data",
		}),
		// Each test creates and drops hundreds of files, which is slow on a container's own file system.
		testcontainers.WithTmpfs(map[string]string{"/memory": "rw"}),
		testcontainers.WithCmd("postgres", "-c", "max_connections="+MaxConnections,
			"-c", "fsync=off", "-c", "full_page_writes=off", "-c", "timezone=UTC"),
		WaitForPostgres())
	if err != nil {
		return "", err
	}
	return "postgres://postgres:" + password + "@" + address + "/postgres?sslmode=disable", nil
}

func natsContainer(ctx context.Context, image string) (string, error) {
	address, err := runContainer(ctx, image, "4222/tcp",
		testcontainers.WithCmd("--jetstream"), waitFor("4222/tcp", wait.ForLog("Server is ready")))
	if err != nil {
		return "", err
	}
	return "nats://" + address, nil
}

func waitFor(port string, ready wait.Strategy) testcontainers.ContainerCustomizer {
	return testcontainers.WithWaitStrategyAndDeadline(readyTimeout, ready, wait.ForListeningPort(port).SkipInternalCheck())
}

// WaitForPostgres asks over TCP, because the server that sets up the data answers on the socket too. It watches the
// log first, since each command in a container is costly.
func WaitForPostgres() testcontainers.ContainerCustomizer {
	return waitFor(PostgresPort, wait.ForAll(wait.ForLog("listening on IPv4"),
		wait.ForExec([]string{"pg_isready", "--host", "127.0.0.1", "--username", "postgres"})))
}

// runContainer returns the host and port at which the container's port is published.
func runContainer(ctx context.Context, image, port string, options ...testcontainers.ContainerCustomizer) (string, error) {
	if os.Getenv(addressVariable) == Loopback {
		options = append(options, PublishOnLoopback(port))
	}
	started, err := StartContainer(ctx, image, port, AtExit, options...)
	if err != nil {
		return "", err
	}
	return started.PortEndpoint(ctx, port, "")
}

// PublishOnLoopback keeps a port from other machines.
func PublishOnLoopback(port string) testcontainers.ContainerCustomizer {
	return testcontainers.WithHostConfigModifier(func(config *container.HostConfig) {
		config.PortBindings = network.PortMap{network.MustParsePort(port): {{HostIP: netip.MustParseAddr(Loopback)}}}
	})
}

// StartContainer runs an image as this process's own, and gives atEnd what removes it.
func StartContainer(ctx context.Context, image, port string, atEnd func(stop func() error),
	options ...testcontainers.ContainerCustomizer,
) (*testcontainers.DockerContainer, error) {
	labels, err := OwnerLabels()
	if err != nil {
		return nil, err
	}
	options = append(options, testcontainers.WithExposedPorts(port), testcontainers.WithLabels(labels),
		testcontainers.WithHostConfigModifier(func(config *container.HostConfig) {
			config.ShmSize = 256 << 20 // Docker's default is too small for Postgres's parallel queries
		}))
	started, err := testcontainers.Run(ctx, image, options...)
	// A container that failed to become ready must go too.
	atEnd(func() error { return testcontainers.TerminateContainer(started, testcontainers.StopTimeout(0)) })
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", image, err)
	}
	return started, nil
}

// OwnerLabels mark a container or a network as this process's. The first call removes those of dead processes.
var OwnerLabels = sync.OnceValues(func() (map[string]string, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	// The directory stands for this process: once the process is dead, the next TempDir removes it.
	owner, err := stack.TempDir()
	if err != nil {
		return nil, err
	}
	AtExit(owner.Close)
	noteContainers()
	removeAbandoned(context.Background(), host)
	return map[string]string{hostLabel: host, ownerLabel: owner.Path}, nil
})

// removeAbandoned removes the containers and networks of test binaries that panicked or were killed. It ignores
// failures, since other test binaries are doing the same.
func removeAbandoned(ctx context.Context, host string) {
	engine, err := Engine()
	if err != nil {
		return
	}
	ours := client.Filters{}.Add("label", hostLabel+"="+host)
	abandoned := func(labels map[string]string) bool {
		_, err := os.Stat(labels[ownerLabel])
		return errors.Is(err, fs.ErrNotExist)
	}
	containers, _ := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ours})
	for _, found := range containers.Items {
		if abandoned(found.Labels) {
			_, _ = engine.ContainerRemove(ctx, found.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		}
	}
	networks, _ := engine.NetworkList(ctx, client.NetworkListOptions{Filters: ours})
	for _, found := range networks.Items {
		if abandoned(found.Labels) {
			_, _ = engine.NetworkRemove(ctx, found.ID, client.NetworkRemoveOptions{})
		}
	}
}
