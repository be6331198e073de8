package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

var shop = &definition.File{Events: []definition.Event{
	{Name: "order", Fields: []definition.Field{{Name: "id", Type: definition.Text}, {Name: "note", Type: definition.Text}}},
	{Name: "payment", Fields: []definition.Field{{Name: "id", Type: definition.Text}, {Name: "meta", Type: definition.JSONB}}},
}}

// inDirectory makes the test's working directory hold the files, given as names and contents in turn.
func inDirectory(t *testing.T, files ...string) {
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func checkRecords(t *testing.T, opts Options, args []string, want ...string) {
	t.Helper()
	r, err := Open(t.Context(), args, opts)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	// Formatting waits until the end, to show that records share no memory.
	var records []records.Record
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	var got []string
	for _, record := range records {
		text := fmt.Sprintf("%s [%s] %s", record.Place, record.Event, record.Body)
		got = append(got, strings.Join(append([]string{text}, record.Header[decode.ErrorHeader]...), " ! "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestJSONLinesPassUnchangedAndInOrder(t *testing.T) {
	inDirectory(t, "day=1.jsonl", byteOrderMark+"{ \"type\": \"order\" }\r\n\n  \nnot JSON\n{\"type\":\"refund\"}", "empty", "")
	checkRecords(t, Options{Definition: shop, Stdin: strings.NewReader(`{"type":"order"}` + "\n")},
		[]string{"day=1.jsonl", "empty", "payment=-"},
		`day=1.jsonl:1 [order] { "type": "order" }`,
		`day=1.jsonl:4 [] not JSON`,
		`day=1.jsonl:5 [refund] {"type":"refund"}`,
		`stdin:1 [payment] {"type":"order"}`)
}

func TestCSVRowsBecomeObjectsOfStrings(t *testing.T) {
	inDirectory(t, "o.csv", byteOrderMark+"id, note\r\n007,\r\n\r\n2,\"a, \"\"b\"\"\n\nc\"\r\n3,5\" \\ Zo\xeb")
	checkRecords(t, Options{Definition: shop}, []string{"order=o.csv"},
		`o.csv:2 [order] {"id":"007","note":null}`,
		`o.csv:4 [order] {"id":"2","note":"a, \"b\"\u000a\u000ac"}`,
		`o.csv:7 [order] {"id":"3","note":"5\" \\ Zo`+"\xeb"+`"}`)
}

func TestAMixedCSVNeedsColumnsOnlyForTheEventsItHolds(t *testing.T) {
	inDirectory(t, "m.csv", "type,id,meta\npayment,1,\"{\"\"a\"\":1}\"\npayment,2,plain\nrefund,3,4\n")
	checkRecords(t, Options{Definition: shop}, []string{"m.csv"},
		`m.csv:2 [payment] {"type":"payment","id":"1","meta":{"a":1}}`,
		`m.csv:3 [payment] {"type":"payment","id":"2","meta":"plain"}`,
		`m.csv:4 [refund] {"type":"refund","id":"3","meta":"4"}`)
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	rows := "id,note\n1\n2,\"open\n3,ok\n4,\"fine\"\n5,\"a\"b\n6,\"open\n7,ok\n"
	checkRecords(t, Options{Stdin: strings.NewReader(rows)}, []string{"order=-"},
		`stdin:2 [order] 1 ! the headings have 2 cells, but the row has 1`,
		`stdin:3 [order] 2,"open ! a quoted cell is not closed`,
		`stdin:4 [order] {"id":"3","note":"ok"}`,
		`stdin:5 [order] {"id":"4","note":"fine"}`,
		`stdin:6 [order] 5,"a"b ! `+errAfterQuote.Error(),
		`stdin:7 [order] 6,"open ! a quoted cell is not closed`,
		`stdin:8 [order] {"id":"7","note":"ok"}`)
}

func TestAnOversizedRowIsShortened(t *testing.T) {
	const cause = " ! the row does not fit a NATS message of 40 bytes, so only its start was sent"
	x := func(n int) string { return strings.Repeat("x", n) }
	inDirectory(t,
		"a.jsonl", x(40)+"\r\n"+x(41)+"\n"+x(1<<20)+"\n{}",
		"b.csv", "id,note\n1,"+x(30)+"\n2,"+x(1<<20)+"\n3,ok")
	checkRecords(t, Options{MaxBytes: 40}, []string{"a.jsonl", "order=b.csv"},
		"a.jsonl:1 [] "+x(40),
		"a.jsonl:2 [] "+x(10)+cause,
		"a.jsonl:3 [] "+x(10)+cause,
		"a.jsonl:4 [] {}",
		"b.csv:2 [order] 1,"+x(8)+cause,
		"b.csv:3 [order] 2,"+x(8)+cause,
		`b.csv:4 [order] {"id":"3","note":"ok"}`)
}

func TestMistakesAreFoundBeforeTheFirstRecord(t *testing.T) {
	inDirectory(t, "good.jsonl", "{}\n", "o.csv", "Key,Remark\n", "mixed.csv", "type,id,meta\npayment,1,\norder,2,\n",
		"twice.csv", "id,note,id\n", "empty.csv", "", "o.xlsx", "PK\x03\x04", "array.json", " [{},", "o.gz", "\x1f\x8b\x08")
	for arg, want := range map[string]string{
		"order=o.csv":     `o.csv: event order has no column for id, note; the headings are "Key", "Remark"`,
		"mixed.csv":       `mixed.csv: event order has no column for note`,
		"o.csv":           `as in EVENT=o.csv`,
		"order=twice.csv": `more than one column is headed "id"`,
		"order=empty.csv": `empty.csv: the file is empty`,
		"order=o.xlsx":    `a workbook`,
		"orders=o.csv":    `no event "orders"; it has order, payment`,
		"order=":          `names no file`,
		"missing.jsonl":   `missing.jsonl`,
		".":               `is a directory`,
		"array.json":      `the JSON is cut short`,
		"o.gz":            `gzip header is damaged`,
		"order=-":         `standard input is given twice`,
	} {
		_, err := Open(t.Context(), []string{"good.jsonl", "-", arg}, Options{Definition: shop, Stdin: strings.NewReader("")})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}

func TestCancellingEndsAWaitForStandardInput(t *testing.T) {
	silent, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Open(ctx, []string{"-"}, Options{Stdin: silent}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
