package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const metersYAML = `
events:
  meter: {fields: {meter: text}}
  reading:
    id: at
    fields: {meter: text, at: timestamptz, kwh: numeric, note: text, first: {type: text, from: tags.0}}
joins:
  j: {kind: equi, left: meter, right: reading, key: meter, partitions: 1}
`

// readings have a note only now and then, and always a tag.
func readings(count int, fraction, member string) string {
	var lines strings.Builder
	for i := range count {
		note := map[bool]string{true: `,"note":"a"`}[i%40 == 39]
		fmt.Fprintf(&lines, `{"type":"reading","meter":"m","at":"2024-01-01T00:00:00.%03d%s","%s":1,"tags":["t"]%s}`+"\n", i, fraction, member, note)
	}
	return lines.String()
}

func TestDataThatGoesMissingIsWarnedOfUntilItsCauseGoes(t *testing.T) {
	t.Parallel()
	const missed, rounded = `message has "kwh"`, "reading.at has digits below a microsecond"
	database, nats := testenv.Database(t), testenv.PrivateNATS(t, 0)
	p, db := newProject(t), testenv.Connect(t, database)
	p.Write("joins.yaml", metersYAML)
	p.Write("bad.jsonl", readings(151, "000001", "kWh"))
	p.Write("good.jsonl", readings(150, "", "kwh"))
	saysOnce := func(text string) {
		t.Helper()
		if strings.Count(text, missed) != 1 || strings.Count(text, rounded) != 1 || strings.Count(text, "reading.") != 2 {
			t.Errorf("want two warnings, each once, in:\n%s", text)
		}
	}
	saysOnce(p.run(0, "run", "joins.yaml", "bad.jsonl", "--database-url", database, "--nats-url", nats).Stderr.String())

	p.Setenv("DATABASE_URL="+database, "NATS_URL="+nats)
	worker := p.start("worker")
	p.run(0, "publish", "bad.jsonl")
	db.Await("SELECT read = 302 AND owner IS NOT NULL FROM pgjoin.ledger, pgjoin.lanes", "t")
	db.Await("SELECT count(*) FROM pgjoin.warnings", "2")
	saysOnce(p.run(0, "status", "--check").Stdout.String())
	testenv.Contains(t, p.run(0, "status", "--json").Stdout.String(), `"warnings": [`, rounded)

	p.run(0, "publish", "good.jsonl")
	db.Await("SELECT count(*) FROM pgjoin.warnings", "0")
	saysOnce(strings.ReplaceAll(worker.Stderr.String(), `\"`, `"`))
}
