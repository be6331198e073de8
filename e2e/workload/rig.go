// Package workload is what the tests under continuous load share: joins of several kinds, endless traffic for them,
// worker processes, and a model that says what the database must hold at the end.
package workload

import (
	"bytes"
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"text/template"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed joins.yaml.tmpl
var definitionText string

var definition = template.Must(template.New("joins.yaml").Parse(definitionText))

// The stream that may be a mirror, and the JetStream domain of its origin.
const Mirrored, OriginDomain = "paired", "hub"

// Options vary the joins and their traffic.
type Options struct {
	Seed       uint64
	Partitions int    // of every join; 0 is two or three
	CustomSQL  string // the path of examples/custom/totals.sql, to run that join too
	Query      bool   // also run the query "spending" on the stream "paid"
	Into       bool   // with Query, also keep three tables, each with a trigger that counts its changes
}

// Rig is one test's deployment. The test supplies the servers, which must be its own.
type Rig struct {
	// Project's Binary is also the pgjoin that new workers run.
	testenv.Project
	testenv.DB
	// OriginURL, if set before Deploy, is a NATS server in OriginDomain. The stream Mirrored is then a mirror of one there.
	OriginURL string

	t       *testing.T
	options Options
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
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, dir.Close()) })
	r := &Rig{Project: testenv.NewProject(t), t: t, options: options}
	// The account that runs Postgres for root cannot enter a test's own directory.
	r.Dir, r.Binary = dir.Path, testenv.Binary(t)
	r.log, err = os.OpenFile(filepath.Join(r.Dir, "workers.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testenv.Must(t, err)
	t.Cleanup(r.closeLog)
	return r
}

func (r *Rig) closeLog() {
	testenv.Must(r.t, r.log.Close())
	if r.t.Failed() {
		output, err := os.ReadFile(r.log.Name())
		testenv.Must(r.t, err)
		r.t.Logf("the workers' log ends with:\n%s", output[max(0, len(output)-6000):])
	}
}

// Deploy creates the streams and the joins.
func (r *Rig) Deploy(databaseURL, natsURL string) {
	r.DB, r.Env = testenv.Connect(r.t, databaseURL), []string{"DATABASE_URL=" + databaseURL}
	r.js = testenv.JetStream(r.t, natsURL, nats.ReconnectWait(50*time.Millisecond))

	wanted := streams
	if r.options.CustomSQL != "" {
		wanted = append(slices.Clone(streams), customStream)
		sql, err := os.ReadFile(r.options.CustomSQL)
		testenv.Must(r.t, err)
		r.Write("totals.sql", string(sql))
	}
	for i, s := range wanted {
		p := &publisher{stream: s, traffic: newTraffic(r.options.Seed, uint64(i)), js: r.js}
		if s.name == Mirrored && r.OriginURL != "" {
			p.js = testenv.JetStream(r.t, r.OriginURL)
		}
		_, err := p.js.CreateStream(r.t.Context(), jetstream.StreamConfig{Name: s.name, Subjects: []string{s.name + ".>"}})
		testenv.Must(r.t, err)
		if p.js != r.js {
			_, err = r.js.CreateStream(r.t.Context(), jetstream.StreamConfig{
				Name: s.name, Mirror: &jetstream.StreamSource{Name: s.name, Domain: OriginDomain},
			})
			testenv.Must(r.t, err)
		}
		r.publishers = append(r.publishers, p)
	}
	if r.Migrate(); r.options.Into {
		r.Exec(countChanges)
	}
}

// Stream finds a stream that the workers read, once NATS answers.
func (r *Rig) Stream(name string) (found jetstream.Stream) {
	r.Await("NATS to find stream "+name, func() bool {
		var err error
		found, err = r.js.Stream(r.t.Context(), name)
		return err == nil
	})
	return found
}

// EditStream changes a stream in a way that means nothing to its readers.
func (r *Rig) EditStream(name string) {
	config := r.Stream(name).CachedInfo().Config
	config.Description += "edited "
	_, err := r.js.UpdateStream(r.t.Context(), config)
	testenv.Must(r.t, err)
}

// Joins names the joins that read a stream. The one other is the chain "shares".
func (r *Rig) Joins() (names []string) {
	for _, p := range r.publishers {
		names = append(names, p.name)
	}
	return names
}

// Migrate deploys the next revision of the definition.
func (r *Rig) Migrate() {
	r.revision++
	var yaml bytes.Buffer
	testenv.Must(r.t, definition.Execute(&yaml, struct {
		Options
		Revision int
	}{r.options, r.revision}))
	r.Write("joins.yaml", yaml.String())
	r.Run("generate")
	r.Run("migrate", "up")
}
