package conn

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// startServer runs a server of the test's own, since these tests set its credentials and stop it.
func startServer(t *testing.T, opts *server.Options) *server.Server {
	t.Helper()
	opts.Host, opts.NoLog, opts.NoSigs, opts.StoreDir = "127.0.0.1", true, true, t.TempDir()
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(opts)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(30 * time.Second) {
		t.Fatal("the server did not start")
	}
	return s
}

func setEnv(t *testing.T, env map[string]string) {
	for _, name := range []string{"USER", "PASSWORD", "TOKEN", "CREDS", "NKEY", "CERT", "KEY", "CA"} {
		t.Setenv("NATS_"+name, env[name])
	}
}

func TestRedactHidesPasswordsAndTokens(t *testing.T) {
	for url, want := range map[string]string{
		"nats://a:4222,b:4222":             "nats://a:4222,b:4222",
		"nats://ann:secret@a:4222":         "nats://ann:xxxxx@a:4222",
		"tls://secret@a, ws://bob:x@b":     "tls://xxxxx@a,ws://bob:xxxxx@b",
		"ann:secret@a,bob:secret@b":        "ann:xxxxx@a,bob:xxxxx@b",
		"nats://ann:se,c/r@e://t%@a:4222":  "nats://ann:xxxxx@a:4222",
		"nats://a,nats://ann:secret@[::1]": "nats://a,nats://ann:xxxxx@[::1]",
	} {
		if got := Redact(url); got != want {
			t.Errorf("%s gives %s, want %s", url, got, want)
		}
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	address := startServer(t, &server.Options{Username: "ann", Password: "right"}).Addr().String()
	for _, url := range []string{
		"nats://ann:secret@" + address,
		"nats://secret@" + address,
		"nats://ann:secret%zz@" + address,
		"nats://ann:secret/x@" + address,
		"nats://ann:secret@" + address + "x",
	} {
		if _, err := Connect(url); err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), address) {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestOldServersAreRefused(t *testing.T) {
	for version, ok := range map[string]bool{"2.9.10": false, "1.14.0": false, "": false, "2.10.0-RC.1": true, "3.0.0": true} {
		if err := checkVersion(version); (err == nil) != ok {
			t.Errorf("%q: got %v", version, err)
		}
	}
}

func TestAConnectionOutlivesItsServer(t *testing.T) {
	first := startServer(t, &server.Options{})
	port := first.Addr().(*net.TCPAddr).Port
	failures, back := make(chan struct{}, 1000), make(chan struct{})
	conn, err := Connect(first.ClientURL(), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0),
		nats.ReconnectErrHandler(func(*nats.Conn, error) {
			select {
			case failures <- struct{}{}:
			default:
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { close(back) }))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	await := func(event <-chan struct{}) {
		select {
		case <-event:
		case <-time.After(30 * time.Second):
			t.Fatalf("the connection is %s", conn.Status())
		}
	}
	first.Shutdown()
	for range nats.DefaultMaxReconnect + 1 {
		await(failures)
	}
	startServer(t, &server.Options{Port: port})
	await(back)
}

func TestCredentialsComeFromTheEnvironment(t *testing.T) {
	for _, c := range []struct {
		server *server.Options
		env    map[string]string
	}{
		{&server.Options{Username: "ann", Password: "a/b"}, map[string]string{"USER": "ann", "PASSWORD": "a/b"}},
		{&server.Options{Authorization: "tok"}, map[string]string{"TOKEN": "tok"}},
		{&server.Options{Authorization: "tok"}, map[string]string{"USER": "tok"}},
	} {
		setEnv(t, c.env)
		opts, err := FromEnv()
		if err != nil {
			t.Fatal(err)
		}
		conn, err := Connect(startServer(t, c.server).ClientURL(), opts...)
		if err != nil {
			t.Fatalf("%v: %v", c.env, err)
		}
		conn.Close()
	}
}

func TestABadVariableIsNamedButNotQuoted(t *testing.T) {
	for name, value := range map[string]string{"PASSWORD": "secret", "NKEY": "secret", "CREDS": "secret", "CERT": t.TempDir()} {
		setEnv(t, map[string]string{name: value})
		if _, err := FromEnv(); err == nil || !strings.Contains(err.Error(), "NATS_"+name) || strings.Contains(err.Error(), value) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyTheImplicitStreamIsCreated(t *testing.T) {
	conn, err := Connect(startServer(t, &server.Options{JetStream: true}).ClientURL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	source := definition.Source{Name: "shop", Stream: "SHOP", Subjects: []string{"shop.>"}}
	_, err = EnsureStream(t.Context(), js, source)
	if !errors.Is(err, jetstream.ErrStreamNotFound) || !strings.Contains(err.Error(), "nats stream add SHOP") {
		t.Fatalf("got %v", err)
	}
	for _, source.Implicit = range []bool{true, true, false} {
		stream, err := EnsureStream(t.Context(), js, source)
		if err != nil {
			t.Fatal(err)
		}
		if c := stream.CachedInfo().Config; c.Storage != jetstream.FileStorage || c.Retention != jetstream.LimitsPolicy {
			t.Errorf("the stream is %+v", c)
		}
	}
}
