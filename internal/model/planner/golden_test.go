package planner_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const events = `events:
  orders:    {id: order_id, fields: {order_id: text, customer: text, total: numeric, placed_at: timestamptz, items: jsonb}}
  payments:  {id: payment_id, fields: {payment_id: text, order_id: text, amount: numeric, paid_at: timestamptz}}
  shipments: {id: [order_id, parcel], fields: {order_id: text, parcel: bigint, shipped_at: timestamptz}}
  views:     {fields: {customer: text, page: text, at: timestamptz, Referrer: text}}
joins:
  j:
    query: |
`

// A golden file has paragraphs, each a query and then, after a line of dashes, its plan or its refusal.
func TestQueriesGiveTheirGoldenPlansAndRefusals(t *testing.T) {
	const rule = "\n----\n"
	for _, path := range []string{"testdata/plans.txt", "testdata/refusals.txt"} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		paragraphs := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), "\n\n")
		for i, paragraph := range paragraphs {
			query, want, _ := strings.Cut(paragraph, rule)
			got, err := describe(query)
			if (err != nil) != strings.Contains(path, "refusals") {
				t.Errorf("%s: %s\ngave %s%v", path, query, got, err)
			}
			if err != nil {
				got = err.Error()
			}
			if paragraphs[i] = query + rule + got; got != want && !*update {
				t.Errorf("%s\ngave\n%s\nbut %s has\n%s\nRun `go test ./internal/model/planner -update`, and read the diff.", query, got, path, want)
			}
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o666); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// describe lists every node, with its inputs and the columns that it keeps.
func describe(query string) (string, error) {
	def, err := definition.Parse("joins.yaml", []byte(events+"      "+strings.ReplaceAll(query, "\n", "\n      ")))
	if err != nil {
		return "", err
	}
	plan, err := def.Joins[0].Plan()
	if err != nil {
		return "", err
	}
	lines := plan.Report(def.Joins[0].InputNames())
	for _, n := range plan.Nodes {
		line := fmt.Sprintf("%d %s", n.Number, n.Word())
		for _, in := range n.Inputs {
			line += fmt.Sprintf(" <%d", in.Number)
		}
		lines = append(lines, line+" ("+strings.Join(n.Columns.Names(""), ", ")+")")
	}
	return strings.Join(lines, "\n"), nil
}

func TestAQueryThatIsTooLargeIsRefused(t *testing.T) {
	doubled := "with c0 as (select * from views)"
	for i := range 30 {
		doubled += fmt.Sprintf(", c%d as (table c%d union all table c%[2]d)", i+1, i)
	}
	for want, query := range map[string]string{
		"the limit is 65536":        "select page from views where page in ('a'" + strings.Repeat(", 'a'", 20_000) + ")",
		"brackets are nested":       "select " + strings.Repeat("(", 5000) + "page" + strings.Repeat(")", 5000) + " from views",
		"nested more than 200 deep": "select " + strings.Repeat("not ", 10_000) + "true from views",
		"more than 5000 columns":    doubled + " table c30",
		"more than 20000 terms":     "select " + strings.Repeat("(", 40) + "true" + strings.Repeat(" between true and true)", 40) + " from views",
	} {
		if _, err := describe(query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
