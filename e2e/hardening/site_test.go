//go:build linux

package hardening

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// secret is in every password and token, and must be in no output.
const secret = "Tr0ub4dor"

var (
	long = flag.Bool("long", false, "give the hot key 1 million rows, and hold a call for minutes")

	//go:embed testdata/gate.sql
	gateSQL string
	//go:embed testdata/wrong_rows.sql
	wrongRowsSQL string
)

func TestMain(m *testing.M) {
	if flag.Parse(); *long {
		testenv.Patience = 30 * time.Minute
	}
	testenv.Suite{Quick: testenv.None, Parallel: 8}.Main(m)
}

// cluster is one Postgres for all the tests under way.
var cluster struct {
	sync.Mutex
	server *stack.Postgres
	users  int
}

func sharedPostgres(t *testing.T) string {
	cluster.Lock()
	defer cluster.Unlock()
	if cluster.users == 0 {
		var err error
		cluster.server, err = stack.StartPostgres(t.Context(), stack.PostgresOptions{
			Settings: map[string]string{"max_connections": "300"},
		})
		testenv.Must(t, err)
	}
	cluster.users++
	t.Cleanup(func() {
		cluster.Lock()
		defer cluster.Unlock()
		if cluster.users--; cluster.users == 0 {
			testenv.Must(t, cluster.server.Stop())
		}
	})
	return cluster.server.URL()
}

// site is a deployment: a database owned by an ordinary role, a NATS server and a directory of migrations.
type site struct {
	// DB is the superuser's session in the database, and admin that on the server.
	testenv.DB
	admin   testenv.DB
	project testenv.Project
	t       *testing.T
	// name is that of the role and of its database.
	name, port string
	js         jetstream.JetStream
	// orders counts those published.
	orders int
}

// newSite makes the test parallel. The site has no database yet.
func newSite(t *testing.T) *site {
	server := sharedPostgres(t)
	t.Parallel()
	return siteOn(t, server)
}

func siteOn(t *testing.T, server string) *site {
	address, err := url.Parse(server)
	testenv.Must(t, err)
	s := &site{t: t, name: testenv.Name(t), port: address.Port(), admin: testenv.Session(t, server), project: testenv.NewProject(t)}
	// With PGHOST and PGPORT, even a misread URL leads to no other server.
	s.project.Env = []string{"PGHOST=127.0.0.1", "PGPORT=" + s.port, "DATABASE_URL=" + s.databaseURL(s.port)}
	s.admin.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", s.name, secret))

	s.useNATS(testenv.PrivateNATS(t, 0))
	return s
}

func installedSite(t *testing.T) *site {
	s := newSite(t)
	s.createDatabase("pg_default")
	s.install()
	return s
}

func (s *site) databaseURL(port string) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%s/%[1]s?sslmode=disable", s.name, secret, port)
}

func (s *site) useNATS(address string, opts ...nats.Option) {
	s.js = testenv.JetStream(s.t, address, opts...)
	testenv.Stream(s.t, s.js, jetstream.StreamConfig{Name: "PGJOIN", Subjects: []string{"events.>"}})
	s.project.Setenv("NATS_URL=" + address)
}

func (s *site) createDatabase(tablespace string) {
	s.admin.Exec(fmt.Sprintf("CREATE DATABASE %s OWNER %[1]s TEMPLATE template0 TABLESPACE %s", s.name, tablespace))
	s.t.Cleanup(func() { s.admin.Exec("DROP DATABASE " + s.name + " WITH (FORCE)") })
	s.DB = testenv.Session(s.t, strings.Replace(s.admin.URL, "/postgres?", "/"+s.name+"?", 1))
	s.Exec(gateSQL)
}

func (s *site) install() {
	definition, err := os.ReadFile("testdata/joins.yaml")
	testenv.Must(s.t, err)
	s.project.Write("joins.yaml", string(definition))
	s.run("generate")
	s.run("migrate", "up")
}

// serverAccount gives the data directory and its owner, who is not the test's user if that is root.
func (s *site) serverAccount() (data string, owner syscall.Credential) {
	data = fmt.Sprintf("/proc/%d/cwd", s.admin.Number("SELECT pg_backend_pid()"))
	info, err := os.Stat(data)
	testenv.Must(s.t, err)
	stat := info.Sys().(*syscall.Stat_t)
	return data, syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
}

func (s *site) expect(want int, query string) {
	s.t.Helper()
	if got := s.Number(query); got != want {
		s.t.Errorf("%s gives %d, want %d", query, got, want)
	}
}

func (s *site) await(want int, query string) {
	s.t.Helper()
	s.Await(query, strconv.Itoa(want))
}

// atGate selects the backends that wait for the test's advisory lock.
const atGate = `FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid = 1 AND NOT granted
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

func (s *site) closeGate() { s.Exec("SELECT pg_advisory_lock(1)") }
func (s *site) openGate()  { s.Exec("SELECT pg_advisory_unlock(1)") }

func (s *site) awaitGate() {
	s.t.Helper()
	s.await(1, "SELECT least(count(*), 1) "+atGate)
}

// publish sends the bodies numbered from 0 to count-1, and waits until the stream has them.
func (s *site) publish(event string, count int, body func(i int) string) {
	s.t.Helper()
	for i := range count {
		data := []byte(body(i))
		if i%1000 == 999 || i == count-1 || len(data) > 100_000 {
			ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
			_, err := s.js.Publish(ctx, "events."+event, data)
			cancel()
			testenv.Must(s.t, err)
		} else {
			testenv.Must(s.t, s.js.Conn().Publish("events."+event, data))
		}
	}
}

// publishOrders sends more orders, each after its two payments and with an invoice.
func (s *site) publishOrders(count int) {
	first := s.orders + 1
	s.orders += count
	s.publish("payment", 2*count, func(i int) string {
		id := first + i/2
		return fmt.Sprintf(`{"payment_id":%d,"order_id":%d,"amount":%d}`, 2*id+i%2, id, id+i%2)
	})
	s.publish("order", count, func(i int) string { return fmt.Sprintf(`{"order_id":%d}`, first+i) })
	s.publish("invoice", count, func(i int) string { return fmt.Sprintf(`{"order_id":%d,"due":%d}`, first+i, 3*(first+i)) })
}

// awaitOrders waits until the views hold just what the orders must give, with each event counted once.
func (s *site) awaitOrders() {
	s.t.Helper()
	testenv.Await(s.t, "the results are as expected", func() bool {
		var wrong int
		testenv.Must(s.t, s.Pool.QueryRow(s.t.Context(), wrongRowsSQL, s.orders).Scan(&wrong))
		return wrong == 0
	})
	s.expect(3*s.orders, "SELECT applied + duplicate FROM pgjoin.ledger WHERE join_name = 'paid'")
}
