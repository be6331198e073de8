package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestCheckGroupsProblemsByFieldAndCause(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.run(0, "check", "joins.yaml").prints("joins.yaml is valid: 2 event types, 1 join\n")
	testenv.Contains(t, p.run(0, "check", "joins.yaml", "events.jsonl").Stdout.String(), "join\nchecked 5 events, 0 would be rejected\n")

	p.Write("bad.jsonl", `{"order_id":"a","amount":1}
{"payment_id":"p","order_id":"a","amount":"five","Parts":1}
{"payment_id":"p","order_id":"a","amount":"it is 6"}
{"payment_id":"p","order_id":"a","amount":[1, 2]}
{"payment_id":"p","order_id":"a","amount":7}
`)
	testenv.Contains(t, p.run(exitRejected, "check", "joins.yaml", "payment=bad.jsonl").Stdout.String(),
		"join\ninvalid: payment.amount (2 events)\n  first at bad.jsonl:2: \"five\" is not a number",
		"no_key: payment.payment_id (1 event)\n  first at bad.jsonl:1: ",
		"invalid: payment.amount (1 event)\n  first at bad.jsonl:4: ",
		`warning: no payment message has "parts", so payment.parts is always null; they have "Parts"`,
		"checked 5 events, 4 would be rejected\n")

	p.Write("joins.yaml", shopYAML+"    hwo: left\n")
	p.run(exitFailure, "check", "joins.yaml").says("joins.yaml:", "did you mean how?")
}

func TestTheDecimalMarkSettlesAnAmbiguousColumn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write("paid.csv", "payment_id;order_id;amount;parts\np;a;1,250;1\nq;a;2.500;1\n")
	p.run(exitFailure, "check", "joins.yaml", "payment=paid.csv").says("amount", "--decimal-mark")
	p.run(0, "check", "joins.yaml", "payment=paid.csv", "--decimal-mark", "comma")
	p.run(exitUsage, "check", "joins.yaml", "--decimal-mark", "dash").says("point or comma")
}

func TestInitWritesTheSchemaThatTheStarterNames(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.run(0, "init", "new.yaml")
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(p.Dir, name))
		testenv.Must(t, err)
		return string(text)
	}
	testenv.Contains(t, read("new.yaml"), "# yaml-language-server: $schema=joins.schema.json")
	p.run(0, "schema").prints(read("joins.schema.json"))
}
