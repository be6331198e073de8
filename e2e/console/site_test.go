//go:build chromium

package console

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/joins.yaml
var definition string

func TestMain(m *testing.M) {
	testenv.Patience = time.Minute
	testenv.Suite{Quick: testenv.None}.Main(m)
}

// site is a database with the joins installed, their stream, and a worker that serves the console.
type site struct {
	t           *testing.T
	stream, url string
	db          testenv.DB
	js          jetstream.JetStream
	worker      *testenv.Process
}

// newSite starts a worker, which asks for the token unless that is empty.
func newSite(t *testing.T, stream, token string) *site {
	address, broker := testenv.FreeAddress(t), testenv.NATS(t)
	s := &site{
		t: t, stream: stream, url: "http://" + address + "/",
		db: testenv.Session(t, testenv.Database(t)), js: testenv.JetStream(t, broker),
	}
	testenv.Stream(t, s.js, jetstream.StreamConfig{Name: stream})
	p := testenv.NewProject(t, "DATABASE_URL="+s.db.URL, "NATS_URL="+broker, "PGJOIN_API_TOKEN="+token)
	p.Write("joins.yaml", strings.ReplaceAll(definition, "$STREAM", stream))
	p.Run("generate")
	p.Run("migrate", "up")
	s.worker = p.Start("worker", "--listen", address, "--api", "--log-level", "warn")
	testenv.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return s
}

type fields map[string]string

func (s *site) publish(event string, body fields) {
	s.t.Helper()
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // A dead letter quotes the value as it was sent.
	testenv.Must(s.t, encoder.Encode(body))
	_, err := s.js.Publish(s.t.Context(), s.stream+"."+event, data.Bytes())
	testenv.Must(s.t, err)
}

// publishVisit sends seven events: two matches, a purchase that misses its window by 4 min 37 s, and a dead letter.
func (s *site) publishVisit(visitor, badAmount string) {
	click := func(id, at string) {
		s.publish("click", fields{"click_id": id, "visitor": visitor, "at": "2026-03-02T" + at + "Z"})
	}
	purchase := func(id, at, amount string) {
		s.publish("purchase", fields{"purchase_id": id, "visitor": visitor, "at": "2026-03-02T" + at + "Z", "amount": amount})
	}
	click("c1", "09:05:00")
	purchase("p1", "09:17:20", "42.50")
	click("c2", "10:20:00")
	purchase("p2", "10:54:37", "18.00")
	click("c3", "11:35:00")
	purchase("p3", "11:59:05", "7.25")
	purchase("p4", "12:02:00", badAmount)
}

func (s *site) awaitRead(join string, want int) {
	s.t.Helper()
	s.db.Await(fmt.Sprintf("SELECT read >= %d FROM pgjoin.ledger WHERE join_name = '%s'", want, join), "t")
}
