package definition

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// twoEvents is the start of a file; a test appends its joins.
const twoEvents = `events:
  a: {time: t, fields: {k: text, K: text, t: timestamptz}}
  b: {time: t, fields: {k: text, K: text, t: date}}
joins:
`

const smallest = twoEvents + "  j: {kind: one_to_many, left: a, right: b, key: k}\n"

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func cases(t testing.TB, folder string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", folder, "*.yaml"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases in %s: %v", folder, err)
	}
	return paths
}

func compareGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want := decodeText(readFile(t, path)); got != want {
		t.Errorf("%s differs; if that is meant, run with -update\ngot:\n%s\nwant:\n%s", path, got, want)
	}
}

// parseJoin reads one join of a and b, whether or not the rest of pgjoin can run it.
func parseJoin(t *testing.T, keys string) Join {
	t.Helper()
	file, err := Parse("joins.yaml", []byte(twoEvents+"  j: {"+keys+"}\n"))
	if err != nil {
		t.Fatal(err)
	}
	return file.Joins[0]
}

func TestValidFilesGiveTheirModels(t *testing.T) {
	for _, path := range cases(t, "valid") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := Parse(path, readFile(t, path))
			if err != nil {
				t.Fatal(err)
			}
			var lines strings.Builder
			for _, j := range file.Joins {
				text, err := json.Marshal(j)
				if err != nil {
					t.Fatal(err)
				}
				fmt.Fprintf(&lines, "%s\n", text)
				var back Join
				if err := json.Unmarshal(text, &back); err != nil || !reflect.DeepEqual(back, j) {
					t.Errorf("%s does not survive JSON (%v):\n%#v\n%#v", j.Name, err, j, back)
				}
			}
			compareGolden(t, strings.TrimSuffix(path, ".yaml")+".jsonl", lines.String())
		})
	}
}

func TestMistakesAreReportedWithPlaceAndFix(t *testing.T) {
	for _, path := range cases(t, "errors") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			_, err := Parse(filepath.Base(path), readFile(t, path))
			if err == nil {
				t.Fatal("accepted")
			}
			compareGolden(t, strings.TrimSuffix(path, ".yaml")+".txt", err.Error()+"\n")
		})
	}
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	want, err := Parse("joins.yaml", []byte(smallest))
	if err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(smallest, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder, text string) (raw []byte) {
		for _, unit := range utf16.Encode([]rune(text)) {
			raw = order.AppendUint16(raw, unit)
		}
		return raw
	}
	for name, raw := range map[string][]byte{
		"BOM and CRLF":     []byte("\uFEFF" + crlf),
		"UTF-16LE":         wide(binary.LittleEndian, "\uFEFF"+crlf),
		"UTF-16BE":         wide(binary.BigEndian, "\uFEFF"+crlf),
		"document markers": []byte("---\n" + smallest + "---\n"),
	} {
		path := filepath.Join(t.TempDir(), "joins.yaml")
		if err := os.WriteFile(path, raw, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(path); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	if _, err := Parse("joins.yaml", wide(binary.LittleEndian, crlf)); err == nil || !strings.Contains(err.Error(), "save the file as plain UTF-8") {
		t.Errorf("UTF-16 with no mark: got %v", err)
	}
}

func TestAByteThatIsNotUTF8IsPlaced(t *testing.T) {
	_, err := Parse("joins.yaml", []byte("events:\n  caf\xe9: {}\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "joins.yaml:2:6: ") {
		t.Errorf("got %v", err)
	}
}

func TestNestedMergesDoNotExplode(t *testing.T) {
	text := "events:\n  e0: &e0 {fields: {k: text}}\n"
	for i := 1; i < 64; i++ {
		text += fmt.Sprintf("  e%d: &e%[1]d {<<: [*e%d, *e%[2]d]}\n", i, i-1)
	}
	file, err := Parse("joins.yaml", []byte(text+"joins: {j: {kind: one_to_many, left: e0, right: e63, key: k}}"))
	if err != nil || len(file.Events[63].Fields) != 1 {
		t.Errorf("got %v, %v", file, err)
	}
}

func TestTheExampleInTheDocsIsValid(t *testing.T) {
	_, rest, _ := strings.Cut(decodeText(readFile(t, "../../../docs/definition.md")), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	if _, err := Parse("definition.md", []byte(example)); err != nil {
		t.Error(err)
	}
}

func FuzzParse(f *testing.F) {
	for _, path := range append(cases(f, "valid"), cases(f, "errors")...) {
		f.Add(readFile(f, path))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := Parse("joins.yaml", text)
		if err != nil && !strings.HasPrefix(err.Error(), "joins.yaml:") {
			t.Fatalf("no place in %q", err)
		}
		if err != nil {
			return
		}
		for _, j := range file.Joins {
			if j.Partitions < 1 || len(j.Select)+len(j.Inputs) == 0 {
				t.Fatalf("accepted the unfinished join %+v", j)
			}
		}
	})
}
