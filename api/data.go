package api

import (
	"context"
	"embed"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"text/template"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/api/console"
	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
)

const (
	// dataConns are the API's own, so that no request takes a connection from the worker.
	dataConns    = 4
	queryTimeout = 10 * time.Second
	mostFeeds    = 32
	mostPosts    = 8
)

var (
	//go:embed openapi.yaml
	openAPI []byte
	//go:embed sql
	sqlFiles embed.FS
	queries  = template.Must(template.New("").Funcs(template.FuncMap{
		"ident": func(parts ...string) string { return pgx.Identifier(parts).Sanitize() },
		"cause": func() string { return deadletters.CauseSQL },
	}).ParseFS(sqlFiles, "sql/*"))
)

// Data is the routes under /v1, and the console. Its routes answer 503 until Connect.
type Data struct {
	token   string
	backend atomic.Pointer[backend]
}

// backend is what the data routes draw on.
type backend struct {
	pool *pgxpool.Pool
	js   jetstream.JetStream
	log  *slog.Logger
	// feeds and posts hold a slot for each such request under way.
	feeds, posts chan struct{}
}

// dataHandler returns an error only if it has written nothing.
type dataHandler func(*backend, http.ResponseWriter, *http.Request) error

// dataRoutes all pass the access check.
var dataRoutes = map[string]dataHandler{
	"GET /v1/joins":                          (*backend).joins,
	"GET /v1/joins/{join}/pending":           onJoin(join.pending),
	"GET /v1/joins/{join}/dead-letters":      onJoin(join.deadLetters),
	"GET /v1/joins/{join}/explain":           onJoin(join.explain),
	"GET /v1/joins/{join}/results":           onJoin(join.results),
	"GET /v1/joins/{join}/aggregates/{name}": onJoin(join.aggregate),
	"GET /v1/joins/{join}/changes":           (*backend).changes,
	"POST /v1/events":                        (*backend).events,
}

// NewData prepares the routes for a listener's address. Without a token, that must be loopback.
func NewData(address net.Addr, token string) (*Data, error) {
	if token == "" && !isLoopback(address.String()) {
		return nil, ErrNeedsToken
	}
	return &Data{token: token}, nil
}

// Connect opens a small pool with the settings of the worker's, and returns what closes it.
func (d *Data) Connect(ctx context.Context, worker *pgxpool.Pool, conn *nats.Conn, log *slog.Logger) (disconnect func(), err error) {
	return d.ConnectWithAPIPrefix(ctx, worker, conn, jetstream.DefaultAPIPrefix, log)
}

// ConnectWithAPIPrefix is Connect for a JetStream in another domain or account.
func (d *Data) ConnectWithAPIPrefix(
	ctx context.Context, worker *pgxpool.Pool, conn *nats.Conn, prefix string, log *slog.Logger,
) (disconnect func(), err error) {
	js, err := jetstream.NewWithAPIPrefix(conn, prefix, jetstream.WithPublishAsyncTimeout(publishTimeout))
	if err != nil {
		return nil, err
	}
	config := worker.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = dataConns, 0, 0
	config.ConnConfig.RuntimeParams["application_name"] = "pgjoin api"
	// Descriptions are not cached, because a migration may change a view's columns.
	config.ConnConfig.DescriptionCacheCapacity = 0
	if config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheDescribe {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	d.backend.Store(&backend{
		pool: pool, js: js, log: log, feeds: make(chan struct{}, mostFeeds), posts: make(chan struct{}, mostPosts),
	})
	return func() {
		d.backend.Store(nil)
		pool.Close()
	}, nil
}

func addData(mux *http.ServeMux, config Config) {
	for pattern, handle := range dataRoutes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			b, err := config.Data.admit(r)
			if err == nil {
				err = handle(b, w, r)
			}
			if err != nil {
				refusalFor(err, r, config.Log).write(w)
			}
		})
	}
	mux.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	})
	mux.HandleFunc("GET /v1/", func(w http.ResponseWriter, _ *http.Request) {
		refusal{http.StatusNotFound, "there is no such route; /v1/openapi.yaml lists them"}.write(w)
	})
	mux.Handle("GET /", console.Handler())
}

func (d *Data) admit(r *http.Request) (*backend, error) {
	if err := d.checkAccess(r); err != nil {
		return nil, err
	}
	// URL.Query drops what it cannot parse, and a dropped filter would give the wrong rows.
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, refuse(http.StatusBadRequest, "the query string: %v", err)
	}
	b := d.backend.Load()
	if b == nil {
		return nil, refuse(http.StatusServiceUnavailable, "the worker is not connected to Postgres and NATS")
	}
	return b, nil
}

// read runs do on one snapshot, for a bounded time.
func (b *backend) read(ctx context.Context, do func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout+time.Second)
	defer cancel()
	begin := pgx.TxOptions{BeginQuery: query("begin.sql.tmpl", queryTimeout.Milliseconds())}
	return pgx.BeginTxFunc(ctx, b.pool, begin, func(tx pgx.Tx) error { return do(ctx, tx) })
}

// query renders a file of sql/. It can fail only through a mistake in that file.
func query[T any](name string, data T) string {
	var sql strings.Builder
	if err := queries.ExecuteTemplate(&sql, name, data); err != nil {
		panic(err)
	}
	return sql.String()
}

// take claims a slot without waiting, and returns what frees it.
func take(slots chan struct{}, w http.ResponseWriter, what string) (free func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	default:
		w.Header().Set("Retry-After", "1")
		return nil, refuse(http.StatusTooManyRequests, "a worker serves at most %d %s at once", cap(slots), what)
	}
}
