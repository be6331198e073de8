package testenv

import (
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testservers"
)

func TestMain(m *testing.M) { Suite{Quick: "Cluster|Names"}.Main(m) }

func TestParallelTestsGetDatabasesOfTheirOwn(t *testing.T) {
	for range 4 {
		t.Run("create the same table", func(t *testing.T) {
			t.Parallel()
			if err := testservers.Execute(Database(t), "CREATE TABLE mine (id int)"); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestDatabaseIsDroppedDespiteAnOpenConnection(t *testing.T) {
	var conn *pgx.Conn
	ok := t.Run("leave a connection open", func(t *testing.T) {
		var err error
		if conn, err = pgx.Connect(t.Context(), Database(t)); err != nil {
			t.Fatal(err)
		}
	})
	if !ok {
		return
	}
	defer conn.Close(t.Context())
	left := Session(t, Database(t)).Query("SELECT count(*) FROM pg_database WHERE datname = '" + conn.Config().Database + "'")
	if left != "0" {
		t.Errorf("database %s is still there", conn.Config().Database)
	}
}

func TestNATSStoresMessages(t *testing.T) {
	conn, err := nats.Connect(NATS(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	name := Name(t)
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}}); err != nil {
		t.Fatal(err)
	}
	ack, err := js.Publish(t.Context(), name+".event", []byte("{}"))
	if err != nil || ack.Sequence != 1 {
		t.Errorf("publish gave %+v, %v", ack, err)
	}
	if err := js.DeleteStream(t.Context(), name); err != nil {
		t.Error(err)
	}
}

func TestNamesAreDistinctIdentifiers(t *testing.T) {
	first, second := Name(t), Name(t)
	if first == second || !regexp.MustCompile(`^[a-z][a-z0-9]+$`).MatchString(first) {
		t.Errorf("got %q and %q", first, second)
	}
}
