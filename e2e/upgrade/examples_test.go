//go:build released

package upgrade

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// deployment is a project with a database and a NATS server of its own.
type deployment struct {
	*database
	project testenv.Project
}

func newDeployment(t *testing.T) deployment {
	d := deployment{newDatabase(t), testenv.NewProject(t)}
	d.project.Env = []string{"DATABASE_URL=" + d.URL, "NATS_URL=" + testenv.PrivateNATS(t, 0)}
	return d
}

func deployExample(t *testing.T, dir string) deployment {
	d := newDeployment(t)
	testenv.Must(t, os.CopyFS(d.project.Dir, os.DirFS(dir)))
	project{t: t, dir: d.project.Dir}.startAfresh()
	return d
}

// pgjoin runs command lines, and returns what the last one printed.
func (d deployment) pgjoin(binary string, commands ...string) (output string) {
	d.t.Helper()
	d.project.Binary = binary
	for _, command := range commands {
		output = d.project.Run(strings.Fields(command)...)
	}
	return output
}

// halves cuts each input file in two, and gives the command that publishes each half.
func (d deployment) halves() (commands [2]string) {
	entries, err := os.ReadDir(d.project.Dir)
	testenv.Must(d.t, err)
	for _, entry := range entries {
		event, isCSV := strings.CutSuffix(entry.Name(), ".csv")
		if !isCSV && entry.Name() != "events.jsonl" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(d.project.Dir, entry.Name()))
		testenv.Must(d.t, err)
		lines := slices.Collect(strings.Lines(string(text)))
		var heading, prefix string
		if isCSV {
			heading, prefix, lines = lines[0], event+"=", lines[1:]
		}
		for i, half := range [][]string{lines[:len(lines)/2], lines[len(lines)/2:]} {
			name := []string{"first-", "second-"}[i] + entry.Name()
			d.project.Write(name, heading+strings.Join(half, ""))
			commands[i] += " " + prefix + name
		}
	}
	return [2]string{"publish --definition joins.yaml" + commands[0], "publish --definition joins.yaml" + commands[1]}
}

// timelessViews leaves out of viewQueries what depends on when the events were published.
func (d deployment) timelessViews() map[string]string {
	queries := d.viewQueries()
	for name, query := range queries {
		if strings.HasSuffix(name, ".pending") || strings.HasSuffix(name, ".dead_letters") {
			queries[name] = "SELECT to_jsonb(v) - '{since,expires_at,at,headers}'::text[] FROM (" + query + " OFFSET 0) v"
		} else if strings.HasSuffix(name, ".horizons") || strings.HasSuffix(name, " gaps") {
			delete(queries, name)
		}
	}
	return queries
}

func TestThisProgramFinishesEachExampleThatTheReleaseBegan(t *testing.T) {
	t.Parallel()
	released, this := testenv.ReleasedBinary(t), testenv.Binary(t)
	definitions, err := filepath.Glob("../../examples/*/joins.yaml")
	if err != nil || len(definitions) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, path := range definitions {
		def, err := definition.Load(path)
		testenv.Must(t, err)
		// The release had no queries.
		if slices.ContainsFunc(def.Joins, func(j definition.Join) bool { return j.Kind == definition.Query }) {
			continue
		}
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			whole := deployExample(t, dir)
			publish := whole.halves()
			whole.pgjoin(released, "generate", "migrate up", publish[0], publish[1], "worker --drain")
			want := whole.snapshot(whole.timelessViews())

			for _, upgrade := range []bool{false, true} {
				d := deployExample(t, dir)
				publish := d.halves()
				d.pgjoin(released, "generate", "migrate up", publish[0], "worker --drain")
				if upgrade {
					d.pgjoin(this, "generate")
				}
				status := d.pgjoin(this, "migrate up", publish[1], "worker --drain", "status")
				if strings.Contains(status, "pgjoin generate") == upgrade {
					t.Errorf("with upgrade %t, the status is\n%s", upgrade, status)
				}
				d.expect(want, map[bool]string{false: "with the old SQL", true: "after the upgrade"}[upgrade])
			}
		})
	}
}
