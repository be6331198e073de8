package pgjoin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pgjoin/pgjoin"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Suite{Slow: "EmbeddedWorker"}.Main(m) }

const spending = `
events:
  orders: {id: id, fields: {id: text, customer: text, total: numeric}}
  visits: {fields: {customer: text}}
  tags:   {protobuf: {file: tag.proto, message: Tag}}
joins:
  spending: {query: 'select customer, sum(total) as spent from orders group by 1', changes: true, partitions: 2}
  visited:  {query: 'select count(*) from (select customer from visits union all select value from tags) v'}
`

// program has what an embedding program would, with pgx's default pool.
type program struct {
	*testing.T
	testenv.DB
	def       *pgjoin.Definition
	dir       string
	worker    *pgjoin.Worker
	publisher *pgjoin.Publisher
}

func newProgram(t *testing.T) *program {
	t.Parallel()
	db := testenv.Connect(t, testenv.Database(t))
	pool, err := pgxpool.New(t.Context(), db.URL)
	testenv.Must(t, err)
	t.Cleanup(pool.Close)
	js := testenv.JetStream(t, testenv.PrivateNATS(t, 0))
	db.Pool = pool
	p := &program{T: t, DB: db, dir: t.TempDir()}
	p.worker = pgjoin.NewWorker(pool, js, pgjoin.WorkerOptions{Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	testenv.WantError(t, p.worker.Run(t.Context()), "not installed")
	testenv.Must(t, os.WriteFile(filepath.Join(p.dir, "tag.proto"), []byte(`syntax = "proto3"; message Tag { string value = 1; }`), 0o600))
	p.deploy(spending)
	p.publisher, err = pgjoin.NewPublisher(js, p.def)
	testenv.Must(t, err)
	return p
}

func (p *program) deploy(definition string) (generated pgjoin.Generated) {
	p.Helper()
	var err error
	p.def, err = pgjoin.Parse(filepath.Join(p.dir, "joins.yaml"), []byte(definition))
	testenv.Must(p, err)
	if p.def.CheckMigrations(p.dir) == nil {
		p.Fatal("the migrations are taken for current before they are generated")
	}
	generated, err = p.def.Generate(p.dir, pgjoin.GenerateOptions{})
	testenv.Must(p, err)
	applied, err := pgjoin.Migrate(p.Context(), p.Pool, os.DirFS(p.dir))
	if testenv.Must(p, err); applied[len(applied)-1] != filepath.Base(generated.Written[0]) {
		p.Fatalf("applied %v after writing %v", applied, generated.Written)
	}
	return generated
}

func (p *program) order(id, customer string, total int) {
	p.Helper()
	_, err := p.publisher.Publish(p.Context(), "orders", map[string]any{"id": id, "customer": customer, "total": total})
	testenv.Must(p, errors.Join(err, p.worker.Drain(p.Context())))
}

var errEnough = errors.New("enough")

// follow gives the next changes after a position, and the position after them.
func (p *program) follow(from pgjoin.Position, count int) (changes []string, last pgjoin.Position) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
	defer cancel()
	err := pgjoin.Follow(ctx, p.Pool, "spending", from, func(c pgjoin.Change) error {
		if time.Since(c.At).Abs() > time.Hour || c.Relation != "results" {
			p.Errorf("got %+v", c)
		}
		if changes, last = append(changes, fmt.Sprintf("%+d %s", c.Diff, c.Fields)), c.Position; len(changes) == count {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		p.Fatalf("got %q and then %v", changes, err)
	}
	return changes, last
}

func TestAnEmbeddedWorkerJoinsWhatIsPublishedThroughAMigration(t *testing.T) {
	p := newProgram(t)
	ctx, stop := context.WithCancel(t.Context())
	var running, senders sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		if err := p.worker.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	testenv.Eventually(t, func() error { return p.worker.Ready(ctx) })

	for n := range 8 {
		senders.Go(func() {
			_, err := p.publisher.Publish(ctx, "orders", fmt.Sprintf(`{"id": "o%d", "customer": "ann", "total": 10}`, n))
			_, again := p.publisher.PublishOnce(ctx, "the same\n", "visits", struct{}{}, struct{}{})
			if err := errors.Join(err, again); err != nil {
				t.Error(err)
			}
		})
	}
	senders.Wait()
	_, err := p.publisher.Publish(ctx, "tags", wrapperspb.String("new"))
	testenv.Must(t, err)
	receipt, err := p.publisher.Delete(ctx, "orders", `{"id": "o1"}`, `{}`)
	if testenv.Must(t, err); receipt.Stored != 2 || len(receipt.Rejected) != 1 || receipt.Rejected[0].Index != 1 {
		t.Errorf("got %+v", receipt)
	}
	p.Await("SELECT spent, count, reason FROM spending.results, visited.results, spending.dead_letters", "70|3|no_key")

	if generated := p.deploy(strings.Replace(spending, "partitions: 2", "partitions: 2, ttl: {changes: 1d}", 1)); len(generated.Rebuilds) > 0 {
		t.Errorf("got %+v", generated)
	}
	p.order("o9", "ann", 5)
	p.Expect("SELECT spent FROM spending.results", "75")
	if generated := p.deploy(strings.Replace(spending, "sum(total)", "max(total)", 1)); !slices.Equal(generated.Rebuilds, []string{"spending"}) {
		t.Errorf("got %+v", generated)
	}
	_, err = p.publisher.Publish(ctx, "order", "{}")
	testenv.WantError(t, err, `no event named "order"`)
	receipt, err = p.publisher.Publish(ctx, "visits", "{}", map[string]string{"customer": strings.Repeat("x", 2<<20)})
	if testenv.WantError(t, err, "visits at index 1", "nothing was sent"); receipt.Stored > 0 {
		t.Errorf("got %+v", receipt)
	}

	later, err := filepath.Glob(filepath.Join(p.dir, "0003_*"))
	testenv.Must(t, errors.Join(err, os.Remove(later[0]), os.Remove(later[1])))
	if _, err := pgjoin.Migrate(ctx, p.Pool, os.DirFS(p.dir)); !errors.Is(err, pgjoin.ErrDatabaseAhead) {
		t.Errorf("an older replica got %v", err)
	}
}

func TestFollowGoesOnFromASavedPositionOrSaysWhyNot(t *testing.T) {
	p := newProgram(t)
	p.order("o1", "ann", 10)
	p.order("o2", "ann", 5)
	first, saved := p.follow("", 2)
	second, _ := p.follow(saved, 1)
	want := []string{`+1 {"spent": 10, "customer": "ann"}`, `-1 {"spent": 10, "customer": "ann"}`, `+1 {"spent": 15, "customer": "ann"}`}
	if got := append(first, second...); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}

	var current pgjoin.Position
	testenv.Must(t, pgx.BeginFunc(t.Context(), p.Pool, func(tx pgx.Tx) (err error) {
		current, err = pgjoin.CurrentPosition(t.Context(), tx, "spending")
		return err
	}))
	p.order("o3", "bob", 1)
	if got, _ := p.follow(current, 1); got[0] != `+1 {"spent": 1, "customer": "bob"}` {
		t.Errorf("got %q", got)
	}

	follow := func(join string, from pgjoin.Position) error {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		return pgjoin.Follow(ctx, p.Pool, join, from, func(pgjoin.Change) error { stop(); return ctx.Err() })
	}
	testenv.Must(t, follow("spending", saved))
	testenv.WantError(t, follow("visited", ""), "has no feed")
	testenv.WantError(t, follow("spend", ""), `no join named "spend"`)
	testenv.WantError(t, follow("spending", "yesterday"), "not the position")
	p.Exec("DELETE FROM spending._changes")
	for _, gone := range []pgjoin.Position{saved, "1.0.0"} {
		if err := follow("spending", gone); !errors.Is(err, pgjoin.ErrPositionGone) {
			t.Errorf("from %s: got %v", gone, err)
		}
	}
}

func TestMigrateRefusesAnEmbeddedFolderThatWasNotPicked(t *testing.T) {
	_, err := pgjoin.Migrate(t.Context(), nil, fstest.MapFS{"migrations/1_a.up.sql": {}})
	testenv.WantError(t, err, "fs.Sub")
}

func TestThePackageLinksNoServerAndNoFileFormat(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".").Output()
	testenv.Must(t, err)
	testenv.Contains(t, string(linked), "pgjoin/ingest")
	for _, heavy := range []string{"testcontainers", "moby", "parquet", "nats-server", "app/stack"} {
		if strings.Contains(string(linked), heavy) {
			t.Errorf("it imports %s", heavy)
		}
	}
}
