package upgrade

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// entry is a message of a format's log.json.
type entry struct {
	At      time.Time `json:"at"`
	Subject string    `json:"subject"`
	Body    string    `json:"body"`
}

func stored(entries []entry) []ingest.Stored {
	log := make([]ingest.Stored, len(entries))
	for i, e := range entries {
		log[i] = ingest.Stored{Message: catalog.Message{Subject: e.Subject, Body: []byte(e.Body)}, Seq: uint64(i + 1), StoredAt: e.At}
	}
	return log
}

// row is what an event says. Each event declares only some of the fields that it is sent with.
type row struct {
	event                    string
	key, id, version, amount int
	at                       time.Time
	deleted                  bool
}

// drawLog makes the log for a new format. Nearly half of its messages go back to a row, however old.
func drawLog() []entry {
	const count, step = 600, 8 * time.Second
	random := rand.New(rand.NewPCG(1, 1))
	now := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	var rows []row
	var log []entry
	for i := range count {
		now = now.Add(step)
		r := row{
			event: []string{"order", "payment", "payment", "quote", "quote", "trade", "trade"}[random.IntN(7)],
			key:   i/25 + random.IntN(8), id: i, version: 2, amount: random.IntN(30),
			at: now.Add(-time.Duration(random.IntN(180)) * time.Second),
		}
		if r.event == "payment" && random.IntN(5) == 0 {
			r.key += 15 // Its order comes late or never.
		}
		if i < 20 || random.IntN(9) < 5 {
			rows = append(rows, r)
		} else {
			earlier := &rows[random.IntN(len(rows))]
			r = earlier.revisit(random)
		}
		body := r.body()
		if i%50 == 49 {
			body = body[:len(body)/2]
		}
		log = append(log, entry{At: now, Subject: "events." + r.event, Body: body})
	}
	return log
}

// revisit returns a correction, a delete, a stale version or a repeat.
func (r *row) revisit(random *rand.Rand) row {
	switch random.IntN(5) {
	case 0, 1:
		r.version, r.amount, r.deleted = r.version+1, random.IntN(30), false
	case 2:
		r.version, r.deleted = r.version+1, true
	case 3:
		stale := *r
		stale.version, stale.amount, stale.deleted = r.version-1, r.amount+1, false
		return stale
	}
	return *r
}

// name takes lengths on both sides of that at which a stored key or id may become a digest.
func name(prefix string, n int) string {
	short := fmt.Sprint(prefix, n)
	length := []int{0, 16, 19, 20, 21, 22, 64}[n%7]
	return short + strings.Repeat("-", max(length-len(short), 0))
}

func (r row) body() string {
	fields := map[string]string{"amount": fmt.Sprintf("%d.%02d", r.amount, r.amount*7%100)}
	switch r.event {
	case "order":
		fields = map[string]string{"order_id": name("o", r.key), "customer": name("c", r.amount%7)}
	case "payment":
		fields["order_id"], fields["payment_id"] = name("o", r.key), name("p", r.id)
	default:
		opened := time.Date(2026, 1, r.key, 8, 0, 0, 0, time.UTC)
		fields["id"], fields["version"], fields["at"] = name("m", r.id), fmt.Sprint(r.version), r.at.Format(time.RFC3339)
		fields["symbol"], fields["venue"], fields["listed"] = name("s", r.key), fmt.Sprint(r.key-5), fmt.Sprint(r.key%2 == 0)
		fields["lot"], fields["tick"] = fmt.Sprintf("%d.50", r.key), fmt.Sprintf("0.%d", r.key)
		fields["day"], fields["opened"] = opened.Format(time.DateOnly), opened.Format(time.RFC3339)
		fields["account"] = fmt.Sprintf("%032x", r.key)
	}
	if r.deleted {
		fields["_op"] = "delete"
	}
	text, _ := json.Marshal(fields) // Strings always marshal.
	return string(text)
}
