package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestASieveRefusesWhatPostgresDoes(t *testing.T) {
	db := testenv.Connect(t, testenv.Database(t))
	numbers := []string{"v = 2", "v != 2", "v < 2", "v <= 2.5", "e.v > -1", `"v" >= 2e0`, "v IN (2, 9007199254740993)", "v NOT IN (0, 2)",
		"v > 0 AND (v < 3 AND v IS NOT NULL)", "v IS NULL", "v > .5 -- half"}
	for _, c := range []struct {
		typ    definition.Type
		values string
		// The sieve decides all of each of exact, and at most a part of each of partial.
		exact, partial []string
	}{
		{definition.Bigint, "null -1 0 2 3 9007199254740992 9007199254740993", numbers, []string{
			"v = 2 OR v = 3", "NOT v = 2", "v BETWEEN 0 AND 2", "v IN (2, NULL)", "v > 0 AND v % 2 = 1", "2 < v", "v IS DISTINCT FROM 2",
			"v = ANY ('{2}')", "v = 2::int", "v OPERATOR(pg_catalog.<) 2", "v + 1 IS NULL", "v IS NOT DISTINCT FROM 2",
		}},
		{definition.Numeric, "null -1.5 0 0.5 0.50001 2.00 2.5 1e30", numbers, nil},
		{definition.Text, `null "" "a" "A" "it's"`, []string{"v = 'a'", "v <> ''", "v IN ('a', 'it''s')", "v NOT IN (E'\\x41')"}, []string{"v LIKE 'a%'"}},
		{definition.Boolean, "null true false", []string{"v", "NOT v", "v = true", "v <> false"}, []string{"v IS NOT TRUE", "NOT NOT v"}},
	} {
		for i, condition := range append(c.exact[:len(c.exact):len(c.exact)], c.partial...) {
			spec := valueSpec(c.typ)
			spec.Inputs[0].Sieve = &catalog.Sieve{Tests: sqlscan.Comparisons(condition)}
			decoder, sieve := newDecoder(t, spec), NewSieve(spec.Inputs[0])
			for value := range strings.FieldsSeq(c.values) {
				refused := db.Query(fmt.Sprintf("SELECT (%s\n) IS NOT TRUE FROM (SELECT ($$%s$$::jsonb #>> '{}')::%s) e (v)", condition, value, c.typ)) == "t"
				if got := sieve.Refuses(decoder.Decode(valueMessage(value)).Event, 0); got != refused && (got || i < len(c.exact)) {
					t.Errorf("%s of the %s %s: refused by the sieve: %t, and by Postgres: %t", condition, c.typ, value, got, refused)
				}
			}
		}
	}
}
