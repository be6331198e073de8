// Package workload is what the tests under continuous load share: joins of several kinds, endless traffic for them,
// worker processes, and a model that says what the database must hold at the end.
package workload

import (
	"bytes"
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"text/template"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed joins.yaml.tmpl
var definitionText string

var definition = template.Must(template.New("joins.yaml").Parse(definitionText))

// Options vary the joins and their traffic.
type Options struct {
	Seed       uint64
	Partitions int    // of every join; 0 is two or three
	CustomSQL  string // the path of examples/custom/totals.sql, to run that join too
}

// Rig is one test's deployment. The test supplies the servers, which must be its own.
type Rig struct {
	Dir string
	// Binary is the pgjoin that commands and new workers run.
	Binary string
	Pool   *pgxpool.Pool

	t           *testing.T
	options     Options
	databaseURL string
	// log takes the output of every process.
	log        *os.File
	js         jetstream.JetStream
	publishers []*publisher
	// revision counts the changes to the definition.
	revision int
}

// New returns a rig that can start processes. All else needs Deploy first.
func New(t *testing.T, options Options) *Rig {
	dir, err := stack.TempDir()
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	r := &Rig{Dir: dir.Path, t: t, options: options, Binary: testenv.Binary(t)}
	r.log, err = os.OpenFile(filepath.Join(r.Dir, "workers.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(t, err)
	t.Cleanup(r.closeLog)
	return r
}

func (r *Rig) closeLog() {
	must(r.t, r.log.Close())
	if r.t.Failed() {
		output, err := os.ReadFile(r.log.Name())
		must(r.t, err)
		r.t.Logf("the workers' log ends with:\n%s", output[max(0, len(output)-6000):])
	}
}

// Deploy creates the streams and the joins.
func (r *Rig) Deploy(databaseURL, natsURL string) {
	var err error
	r.databaseURL = databaseURL
	r.Pool, err = pgxpool.New(r.t.Context(), databaseURL)
	must(r.t, err)
	r.t.Cleanup(r.Pool.Close)
	conn, err := nats.Connect(natsURL, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	must(r.t, err)
	r.t.Cleanup(conn.Close)
	r.js, err = jetstream.New(conn)
	must(r.t, err)

	wanted := streams
	if r.options.CustomSQL != "" {
		wanted = append(slices.Clone(streams), customStream)
		sql, err := os.ReadFile(r.options.CustomSQL)
		must(r.t, err)
		must(r.t, os.WriteFile(filepath.Join(r.Dir, "totals.sql"), sql, 0o600))
	}
	for i, s := range wanted {
		_, err := r.js.CreateStream(r.t.Context(), jetstream.StreamConfig{Name: s.name, Subjects: []string{s.name + ".>"}})
		must(r.t, err)
		r.publishers = append(r.publishers, &publisher{stream: s, traffic: newTraffic(r.options.Seed, uint64(i))})
	}
	r.Migrate()
}

// Joins names the joins that read a stream. The one other is the chain "shares".
func (r *Rig) Joins() (names []string) {
	for _, p := range r.publishers {
		names = append(names, p.name)
	}
	return names
}

// Pgjoin runs a command to its end, and returns all that it printed.
func (r *Rig) Pgjoin(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, r.Binary, args...)
	cmd.Dir, cmd.Env = r.Dir, []string{"DATABASE_URL=" + r.databaseURL}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// Migrate deploys the next revision of the definition.
func (r *Rig) Migrate() {
	r.revision++
	var yaml bytes.Buffer
	must(r.t, definition.Execute(&yaml, struct {
		Options
		Revision int
	}{r.options, r.revision}))
	must(r.t, os.WriteFile(filepath.Join(r.Dir, "joins.yaml"), yaml.Bytes(), 0o600))
	for _, args := range [][]string{{"generate"}, {"migrate", "up"}} {
		if output, err := r.Pgjoin(args...); err != nil {
			r.t.Fatalf("pgjoin %s: %v\n%s", args[0], err, output)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
