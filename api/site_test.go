package api

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/grants"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
)

func TestMain(m *testing.M) {
	testenv.Suite{Quick: "Token|Loopback|WithoutData|OpenAPI"}.Main(m)
}

// site is the API over the join of testdata/shop.yaml.
type site struct {
	*testing.T
	url    string
	pool   *pgxpool.Pool
	js     jetstream.JetStream
	stream string
	data   *Data
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newServer listens on loopback, and is connected to nothing yet.
func newServer(t *testing.T, token string) *site {
	server := httptest.NewUnstartedServer(nil)
	data := must(NewData(server.Listener.Addr(), token))
	server.Config.Handler = Handler(Config{Metrics: NewRegistry(), Data: data, Log: slog.Default()})
	server.Start()
	t.Cleanup(server.Close)
	return &site{T: t, url: server.URL, data: data}
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s, database := newServer(t, ""), testenv.Database(t)
	s.stream = testenv.Name(t)
	testjoin.Install(t, database, strings.ReplaceAll(string(must(os.ReadFile("testdata/shop.yaml"))), "$STREAM", s.stream))
	s.pool, s.js = testenv.Connect(t, database).Pool, testenv.JetStream(t, testenv.NATS(t))
	testenv.Stream(t, s.js, jetstream.StreamConfig{Name: s.stream})
	t.Cleanup(must(s.data.Connect(t.Context(), s.leastPrivileged(database), s.js.Conn(), slog.Default())))
	return s
}

// leastPrivileged connects with only the grants of a worker and a reader.
func (s *site) leastPrivileged(database string) *pgxpool.Pool {
	role := testenv.Name(s.T)
	must(s.pool.Exec(s.Context(), "CREATE ROLE "+role+" LOGIN"))
	s.Cleanup(func() { must(s.pool.Exec(context.Background(), "DROP OWNED BY "+role+"; DROP ROLE "+role)) })
	script := must(grants.Read(s.Context(), database, []grants.Role{{Kind: grants.Worker, Name: role}, {Kind: grants.Reader, Name: role}}))
	must(s.pool.Exec(s.Context(), script.SQL))
	config := s.pool.Config()
	config.ConnConfig.RuntimeParams["role"] = role
	pool := must(pgxpool.NewWithConfig(s.Context(), config))
	s.Cleanup(pool.Close)
	return pool
}

// open sends a request such as "GET /v1/joins", with headers such as "Origin: null".
func (s *site) open(request, body string, headers ...string) *http.Response {
	method, path, _ := strings.Cut(request, " ")
	r := must(http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Host = r.Header.Get("Host")
	return must(http.DefaultClient.Do(r))
}

func (s *site) call(status int, request, body string, headers ...string) string {
	s.Helper()
	response := s.open(request, body, headers...)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK && status != http.StatusOK {
		s.Fatalf("%s with %q succeeded, want %d", request, headers, status)
	}
	text := string(must(io.ReadAll(response.Body)))
	if response.StatusCode != status {
		s.Fatalf("%s with %q gave %d, want %d: %s", request, headers, response.StatusCode, status, text)
	}
	return text
}

func (s *site) get(status int, path string, parts ...string) {
	s.Helper()
	testenv.Contains(s, s.call(status, "GET "+path, ""), parts...)
}

// join publishes events, and waits until they are applied.
func (s *site) join(events string) {
	s.Helper()
	s.call(http.StatusOK, "POST /v1/events", events)
	worker := ingest.New(ingest.Config{Pool: s.pool, JetStream: s.js, Log: slog.New(slog.DiscardHandler)})
	if err := worker.Drain(s.Context(), ingest.DrainOptions{}); err != nil {
		s.Fatal(err)
	}
}

func decoded[T any](text string) (value T) {
	err := json.Unmarshal([]byte(text), &value)
	return must(value, err)
}
