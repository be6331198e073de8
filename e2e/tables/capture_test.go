package tables

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
)

// No two accounts have one code. Notes have no primary key. Ledgers have a version, and some of their messages come late.
const capturedEvents = `
events:
  accounts: {id: id, fields: {id: bigint, code: text, n: bigint}}
  payments: {id: id, time: n, fields: {id: bigint, code: text, n: bigint}}
  ledgers:  {id: id, time: n, version: lsn, fields: {id: bigint, code: text, n: bigint, lsn: {type: numeric, from: $.source.lsn}}}
  notes:    {fields: {code: text, n: bigint, sent: {type: bigint, from: $.source.lsn}}}
joins:
`

var capturedJoins = map[string][2]string{
	"owned": {"kind: one_to_many, how: full, left: accounts, right: payments, key: code, select: {a: l.id, p: r.id, n: r.n}",
		"select a.id, p.id, p.n from accounts a full join payments p using (code)"},
	"noted": {"kind: equi, left: ledgers, right: {event: notes, where: r.n > 0}, key: code, select: {l: l.id, ln: l.n, n: r.n}",
		"select l.id, l.n, r.n from ledgers l join notes r on l.code = r.code and r.n > 0"},
	"twins": {"kind: equi, left: {event: payments, key: id}, right: {event: payments, key: n}, select: {a: l.id, b: r.id}",
		"select l.id, r.id from payments l join payments r on l.id = r.n and l.id <> r.id"},
	"near": {"kind: interval, how: left, left: ledgers, right: payments, key: code, between: [0, 1], select: {l: l.id, p: r.id}",
		"select l.id, p.id from ledgers l left join payments p on l.code = p.code and p.n between l.n and l.n + 1"},
	"echoes": {"kind: equi, left: {event: notes, key: n}, right: {event: notes, key: n}, select: {a: l.code, b: r.code}",
		"select l.code, r.code from notes l join notes r on l.n = r.n and l.id <> r.id"},
	"totals": {"", "select code, count(*), sum(n.n) as notes, sum(l.n) as ledgers from notes n left join ledgers l using (code) group by 1"},
}

var capturedAt = time.Now().Add(-time.Hour)

type capturedRow struct {
	id, n int
	// code 0 is null.
	code int
}

func (c capturedRow) String() string {
	code := "null"
	if c.code > 0 {
		// Some are long enough to be stored as a hash.
		code = fmt.Sprintf(`"%s"`, strings.Repeat(fmt.Sprint(c.code), 4*c.code))
	}
	return fmt.Sprintf(`{"id": %d, "code": %s, "n": %d}`, c.id, code, c.n)
}

// capture is a database's history, as Debezium sends it.
type capture struct {
	*rand.Rand
	tables map[string]map[int]capturedRow
	log    []string
	lsn    int
	// delayed are messages of ledgers that will come again, after later ones.
	delayed []string
}

func (c *capture) send(op, table, before, after string) {
	c.log = append(c.log, fmt.Sprintf(`{"op": %q, "source": {"table": %q, "lsn": %d}, "before": %s, "after": %s}`, op, table, c.lsn, before, after))
}

func (c *capture) write(table string, now capturedRow) {
	was, existed := c.tables[table][now.id]
	before := "null"
	if existed && (table == "notes" || c.IntN(3) == 0) {
		before = was.String()
	}
	c.send(map[bool]string{false: "c", true: "u"}[existed], table, before, now.String())
	c.tables[table][now.id] = now
}

func (c *capture) change() {
	table := []string{"accounts", "payments", "ledgers", "notes"}[c.IntN(4)]
	rows, now := c.tables[table], capturedRow{c.IntN(12), c.IntN(4), c.IntN(8)}
	was, existed := rows[now.id]
	c.lsn += 7
	switch choice := c.IntN(100); {
	case choice < 2:
		c.send("t", table, "null", "null")
		if clear(rows); table == "ledgers" {
			// Its versions start again.
			c.lsn, c.delayed = 0, nil
		}
	case choice < 25 && existed:
		if table != "notes" && c.IntN(3) > 0 {
			// The default replica identity gives zeros, or the columns' defaults.
			was.code, was.n = c.IntN(2), c.IntN(2)
		}
		c.send("d", table, was.String(), "null")
		if delete(rows, now.id); table == "ledgers" && c.IntN(3) == 0 {
			c.write(table, now)
		}
	case table == "accounts":
		// Two accounts swap their codes, as under a deferred constraint.
		c.write(table, now)
		for _, other := range rows {
			if other.code == now.code && other.id != now.id && now.code > 0 {
				other.code = was.code
				c.write(table, other)
			}
		}
	default:
		if table == "ledgers" && existed && c.IntN(3) == 0 {
			c.lsn -= 5
			c.send("u", table, "null", capturedRow{now.id, 9, 1 + c.IntN(7)}.String())
			c.lsn, c.log, c.delayed = c.lsn+5, c.log[:len(c.log)-1], append(c.delayed, c.log[len(c.log)-1])
		}
		c.write(table, now)
	}
	if len(c.delayed) > 0 && c.IntN(10) == 0 {
		c.log, c.delayed = append(c.log, c.delayed[0]), c.delayed[1:]
	}
}

// applyCrashing starts the reader afresh now and then, so that its partitions stand at different places.
func (r *rig) applyCrashing(random *rand.Rand, join *procedures.Join, bodies []string) {
	var log []ingest.Stored
	for i, body := range bodies {
		log = append(log, ingest.Stored{Message: catalog.Message{Body: []byte(body)}, Seq: uint64(i + 1), StoredAt: capturedAt})
	}
	crash := errors.New("crash")
	err := crash
	for errors.Is(err, crash) {
		err = ingest.ApplyLog(r.Context(), join, 0, log, ingest.LogOptions{BatchSize: 1 + random.IntN(25), AfterBatch: func(int) error {
			return map[bool]error{true: crash}[random.IntN(12) == 0]
		}})
	}
	testenv.Must(r.TB, err)
}

func TestCapturedChangesEndAsThePlainSelect(t *testing.T) {
	t.Parallel()
	r := newRig(t, "CREATE TABLE accounts (id bigint, code text, n bigint); CREATE TABLE payments (LIKE accounts);"+
		"CREATE TABLE ledgers (LIKE accounts); CREATE TABLE notes (LIKE accounts)")
	r.deploy(r.withDebezium() + capturedEvents + declare(capturedJoins))
	joins, err := procedures.Load(t.Context(), r.Pool)
	testenv.Must(t, err)

	c := &capture{Rand: rand.New(rand.NewPCG(*seed, 0)), tables: map[string]map[int]capturedRow{"accounts": {}, "payments": {}, "ledgers": {}, "notes": {}}}
	for round := range *rounds + 1 {
		for range 150 {
			c.change()
		}
		if round < *rounds {
			for _, join := range joins {
				r.applyCrashing(c.Rand, join, c.log)
			}
		} else {
			// A worker takes the last round. Its stream has other times, so it is read from the start, as after a new snapshot.
			for table := range c.tables {
				r.publish("db", `{"op": "t", "source": {"table": "`+table+`"}}`)
			}
			for _, body := range c.log {
				r.publish("db", body)
			}
			r.pgjoin("worker --drain --batch-size 20")
		}
		for table, rows := range c.tables {
			r.Exec(fmt.Sprintf("TRUNCATE %[1]s; INSERT INTO %[1]s SELECT * FROM json_populate_recordset(NULL::%[1]s, '%s')",
				table, strings.ReplaceAll(fmt.Sprint(slices.Collect(maps.Values(rows))), "} {", "}, {")))
		}
		for name, join := range capturedJoins {
			r.Expect(difference(name+".results", join[1]), "")
		}
		if round < *rounds {
			r.Expect("SELECT DISTINCT read FROM pgjoin.ledger", fmt.Sprint(len(c.log)))
		}
	}
	r.Expect("SELECT DISTINCT reason FROM pgjoin._dead_letters", "no_key")
}
