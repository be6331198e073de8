package sqlgen

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template/parse"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func planOf(t *testing.T, settings string) Plan {
	t.Helper()
	def, err := definition.Parse("joins.yaml", []byte(`
events:
  a: {id: [k], time: t, fields: {k: bigint, t: bigint}}
  b: {id: [k], time: t, fields: {k: bigint, t: bigint}}
joins:
  j: {left: a, right: b, key: [k], `+settings+`}`))
	if err != nil {
		t.Fatal(err)
	}
	return New(def.Joins[0])
}

func names(statements []Statement) (found []string) {
	for _, s := range statements {
		found = append(append(found, s.Name), names(s.Body)...)
	}
	return found
}

func TestAPlanHoldsOnlyWhatItsJoinUses(t *testing.T) {
	for settings, want := range map[string]struct {
		tables []string
		timers bool
	}{
		"kind: one_to_many, store_results: false": {tables: []string{"_a_rows", "_b_rows", "_b_pending", "_departures"}},
		"kind: latest, changes: true":             {tables: []string{"_b_rows", "_a_rows", "_results", "_changes"}},
		"kind: one_to_many, how: left, emit: 1h":  {[]string{"_a_rows", "_a_pending", "_b_rows", "_b_pending", "_results", "_departures"}, true},
	} {
		p := planOf(t, settings)
		if tables := mapped(p.Tables, func(t Table) string { return t.Name }); !slices.Equal(tables, want.tables) {
			t.Errorf("%s has the tables %q, want %q", settings, tables, want.tables)
		}
		timers := slices.ContainsFunc(p.Functions, func(f Function) bool { return slices.Contains(names(f.Body), "emit due") })
		if timers != want.timers {
			t.Errorf("%s has timers: %t, want %t", settings, timers, want.timers)
		}
	}
}

func TestAMisspeltTemplateIsAnError(t *testing.T) {
	p := planOf(t, "kind: equi")
	p.Functions[0].Body = append(p.Functions[0].Body, run("insert reslts", p.step))
	if sql, err := p.Create(); sql != "" || err == nil || !strings.Contains(err.Error(), "insert reslts") {
		t.Errorf("got %d bytes of SQL, and %v", len(sql), err)
	}
}

// depth is how many conditions and loops lie round the deepest part of a template.
func depth(list *parse.ListNode) (deepest int) {
	if list == nil {
		return 0
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch n := node.(type) {
		case *parse.IfNode:
			branch = n.BranchNode
		case *parse.WithNode:
			branch = n.BranchNode
		case *parse.RangeNode:
			branch = n.BranchNode
		default:
			continue
		}
		deepest = max(deepest, 1+depth(branch.List), 1+depth(branch.ElseList))
	}
	return deepest
}

func TestTemplatesAreShallowAndKnowNoKind(t *testing.T) {
	for _, tmpl := range templates.Templates() {
		if n := depth(tmpl.Root); n > 2 {
			t.Errorf("%q nests %d conditions: decide in Go", tmpl.Name(), n)
		}
		if strings.Contains(tmpl.Root.String(), ".Kind") {
			t.Errorf("%q reads the join's kind: give the side or the step a trait", tmpl.Name())
		}
	}
}

func TestEachTemplateIsDefinedOnceAndNamedSomewhere(t *testing.T) {
	var source string
	for _, pattern := range []string{"*.go", "templates/*"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			source += only(!strings.HasSuffix(path, "_test.go"), string(text))
		}
	}
	for _, match := range regexp.MustCompile(`\{\{define ("[^"]+")\}\}`).FindAllStringSubmatch(source, -1) {
		if defined, named := strings.Count(source, match[0]), strings.Count(source, match[1]); defined > 1 || named < 2 {
			t.Errorf("%s is defined %d times, and named %d times besides", match[1], defined, named-defined)
		}
	}
}
