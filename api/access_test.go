package api

import (
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var filledIn = strings.NewReplacer("{join}", "shop", "{name}", "customers")

// An admitted request finds these servers unconnected.
const admitted = http.StatusServiceUnavailable

func TestEveryDataRouteNeedsItsToken(t *testing.T) {
	s := newServer(t, "sesame")
	for pattern := range dataRoutes {
		request := filledIn.Replace(pattern)
		for _, wrong := range []string{"", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame"} {
			s.call(http.StatusUnauthorized, request, "", "Authorization: "+wrong)
		}
		s.call(http.StatusForbidden, request, "", "Authorization: Bearer sesame", "Origin: http://other.example")
		s.call(admitted, request, "", "Authorization: Bearer sesame", "Host: proxy.example")
	}
	s.get(http.StatusOK, "/", "<html")
}

func TestWithoutATokenEveryDataRouteRefusesAForeignHostOrOrigin(t *testing.T) {
	s := newServer(t, "")
	for pattern := range dataRoutes {
		request := filledIn.Replace(pattern)
		for _, foreign := range []string{
			"Host: other.example", "Host: localhost.other.example", "Host: 127.0.0.1.other.example",
			"Origin: http://other.example", "Origin: http://127.0.0.1:1", "Origin: null", "Sec-Fetch-Site: cross-site",
		} {
			s.call(http.StatusForbidden, request, "", foreign)
		}
		for _, own := range []string{"Host: localhost:80", "Host: [::1]:80", "Origin: " + s.url} {
			s.call(admitted, request, "", own)
		}
	}
}

func TestOnlyLoopbackIsServedWithoutAToken(t *testing.T) {
	for _, ip := range []net.IP{nil, net.IPv4zero, net.IPv6unspecified, net.IPv4(192, 0, 2, 1)} {
		if _, err := NewData(&net.TCPAddr{IP: ip, Port: 80}, ""); !errors.Is(err, ErrNeedsToken) {
			t.Errorf("%s gave %v", ip, err)
		}
	}
}

func TestWithoutDataThereIsNeitherAPINorConsole(t *testing.T) {
	handler := Handler(Config{Metrics: NewRegistry()})
	for _, pattern := range append(slices.Collect(maps.Keys(dataRoutes)), "GET /", "GET /v1/openapi.yaml") {
		method, path, _ := strings.Cut(filledIn.Replace(pattern), " ")
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, path, nil))
		if response.Code != http.StatusNotFound {
			t.Errorf("%s gave %d", pattern, response.Code)
		}
	}
}

func TestOpenAPIListsExactlyTheRoutes(t *testing.T) {
	var description struct {
		Paths map[string]map[string]yaml.Node
	}
	testenv.Must(t, yaml.Unmarshal([]byte(newServer(t, "").call(http.StatusOK, "GET /v1/openapi.yaml", "")), &description))
	var listed []string
	for path, methods := range description.Paths {
		for method := range methods {
			listed = append(listed, strings.ToUpper(method)+" "+path)
		}
	}
	served := append(slices.Collect(maps.Keys(dataRoutes)), "GET /healthz", "GET /readyz", "GET /metrics", "GET /v1/openapi.yaml")
	slices.Sort(listed)
	slices.Sort(served)
	if !slices.Equal(listed, served) {
		t.Errorf("it lists %q, but the routes are %q", listed, served)
	}
}
