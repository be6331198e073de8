package generate

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestEveryKindCanGainAColumnAndBeRebuilt(t *testing.T) {
	for _, example := range []string{"asof", "chain", "custom", "latest", "once", "overlap", "pattern", "unpaid"} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			def, err := definition.Load(filepath.Join("../../../examples", example, "joins.yaml"))
			p := newProject(t)
			testenv.Must(p, err)
			last := &def.Joins[len(def.Joins)-1]
			if last.Kind == definition.Custom {
				// With a feed it could have no successor.
				last.Changes = definition.Changes{}
				last.SQL += "CREATE FUNCTION emit(integer, text, integer, jsonb) RETURNS void LANGUAGE sql AS '';"
			}
			p.write(def, Options{})
			if last.Kind != definition.Custom {
				last.Select = append(slices.Clone(last.Select), definition.Column{Name: "one", Expr: definition.Expr{SQL: "1", Key: "one"}})
				p.write(def, Options{})
			}
			p.write(def, Options{Rebuild: []string{last.Name}})
			testenv.Must(p, p.up())
			p.Want("NOT EXISTS (SELECT FROM pg_proc WHERE strpos(prosrc || coalesce(proconfig::text, ''), '__next') > 0 AND pronamespace <> 'pgjoin'::regnamespace)")
			if last.Kind != definition.Custom {
				p.Want("count(one) = 0 FROM " + last.Name + ".results")
			}
		})
	}
}
