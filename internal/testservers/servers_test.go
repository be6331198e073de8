package testservers

import (
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	code := m.Run()
	if err := Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// natsWithoutImage is NATS with an image that cannot be pulled: its registry is a local server that holds nothing.
func natsWithoutImage(t *testing.T) server {
	registry := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(registry.Close)
	t.Setenv(natsServer.imageVariable, registry.Listener.Addr().String()+"/absent")
	t.Setenv(natsServer.urlVariable, "")
	return natsServer
}

func TestMissingImageFallsBackToTheLocalStack(t *testing.T) {
	t.Setenv(serversVariable, "")
	if url, err := natsWithoutImage(t).start(); err != nil || !strings.HasPrefix(url, "nats://127.0.0.1:") {
		t.Errorf("got %q, %v", url, err)
	}
}

func TestForcedDockerDoesNotFallBack(t *testing.T) {
	t.Setenv(serversVariable, "docker")
	if url, err := natsWithoutImage(t).start(); err == nil || !strings.Contains(err.Error(), serversVariable) {
		t.Errorf("got %q, %v", url, err)
	}
}

func TestUnknownChoiceOfServersIsRefused(t *testing.T) {
	t.Setenv(serversVariable, "podman")
	if url, err := natsWithoutImage(t).start(); err == nil || !strings.Contains(err.Error(), "use docker or local") {
		t.Errorf("got %q, %v", url, err)
	}
}

func TestOutsideServerIsUsedAsNamed(t *testing.T) {
	outside, err := NATSURL()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv(natsServer.urlVariable, outside)
	if url, err := natsServer.start(); err != nil || url != outside {
		t.Errorf("got %q, %v; want %q", url, err, outside)
	}
}
