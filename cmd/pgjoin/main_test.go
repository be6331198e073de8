package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Suite{Quick: "Check|DecimalMark|Init|Completion|Mistakes|Version|LinkerFlags|RunPrintsEveryView"}.Main(m)
}

const shopYAML = `
events:
  order:
    id: [order_id]
    fields: {order_id: text}
  payment:
    id: [payment_id]
    fields: {payment_id: text, order_id: text, amount: numeric, parts: bigint}
joins:
  shop:
    kind: one_to_many
    left: order
    right: payment
    key: [order_id]
    select: {order_id: l.order_id, paid: r.amount, parts: 6 / (6 / r.parts)}
    aggregates:
      totals:
        group_by: {order_id: l.order_id}
        values: {paid: {sum: r.amount}}
    ttl: {pending: 1h}
`

const shopEvents = `{"type":"payment","payment_id":"p1","order_id":"b","amount":2.50,"parts":1}
{"type":"order","order_id":"b"}
{"type":"order","order_id":"a"}
{"type":"payment","payment_id":"p2","order_id":"a","amount":10,"parts":2}
{"type":"payment","payment_id":"p3","order_id":"c","amount":1,"parts":1}
`

// project runs the real binary on the shop, and tells its two streams and its exit code apart.
type project struct {
	testenv.Project
	t *testing.T
}

func newProject(t *testing.T) *project {
	p := &project{testenv.NewProject(t), t}
	p.Write("joins.yaml", shopYAML)
	p.Write("events.jsonl", shopEvents)
	return p
}

type process struct {
	*testenv.Process
	t *testing.T
}

func (p *project) start(args ...string) *process { return &process{p.Start(args...), p.t} }

// run fails the test unless the command exits with code.
func (p *project) run(code int, args ...string) *process {
	p.t.Helper()
	return p.start(args...).exits(code)
}

func (c *process) exits(code int) *process {
	c.t.Helper()
	_ = c.Wait()
	if got := c.Cmd.ProcessState.ExitCode(); got != code {
		c.t.Fatalf("%q exited with %d, want %d\n%s%s", c.Cmd.Args[1:], got, code, &c.Stdout, &c.Stderr)
	}
	return c
}

func (c *process) prints(want string) *process {
	c.t.Helper()
	if got := c.Stdout.String(); got != want {
		c.t.Errorf("%q printed:\n%s\nwant:\n%s", c.Cmd.Args[1:], got, want)
	}
	return c
}

func (c *process) says(parts ...string) *process {
	c.t.Helper()
	testenv.Contains(c.t, c.Stderr.String(), parts...)
	return c
}

// await returns the last group of the pattern's first match in either stream.
func (c *process) await(pattern string) string {
	c.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(c.Stdout.String() + c.Stderr.String()); match != nil {
			return match[len(match)-1]
		}
		if strings.Contains("\n"+c.Stderr.String(), "\npgjoin: ") {
			break
		}
	}
	c.t.Fatalf("%q never printed %s:\n%s%s", c.Cmd.Args[1:], pattern, &c.Stdout, &c.Stderr)
	return ""
}

func TestMistakesAreNamedBeforeAnyServerStarts(t *testing.T) {
	p := newProject(t)
	p.Write("bad.yaml", strings.Replace(shopYAML, "kind:", "knid:", 1))
	// With nowhere to keep their data, servers could only fail, and with another message.
	missing := filepath.Join(p.Dir, "missing")
	p.Setenv("TMPDIR="+missing, "TMP="+missing)
	for line, want := range map[string]struct {
		code int
		text string
	}{
		"nonsense":                                          {exitUsage, "unknown command"},
		"run joins.yaml":                                    {exitUsage, "at least one input"},
		"run joins.yaml events.jsonl --colour":              {exitUsage, "unknown flag"},
		"run joins.yaml events.jsonl --format xml":          {exitUsage, "table, csv or jsonl"},
		"run bad.yaml events.jsonl":                         {exitFailure, "bad.yaml:11"},
		"run joins.yaml events.jsonl absent.jsonl":          {exitFailure, "absent.jsonl"},
		"run joins.yaml events.jsonl --output no/out.csv":   {exitFailure, "cannot write no/out.csv"},
		"run joins.yaml events.jsonl --output events.jsonl": {exitFailure, "both an input and the output"},
		"dev absent.yaml":                                   {exitFailure, "absent.yaml"},
		"dev --rate 0":                                      {exitUsage, "--rate"},
		"worker --batch-size 0":                             {exitUsage, "--batch-size"},
		"worker --log-format xml":                           {exitUsage, "text or json"},
	} {
		p.run(want.code, strings.Fields(line)...).prints("").says(want.text)
	}
}
