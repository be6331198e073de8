package definition

import (
	"fmt"
	"testing"
)

func TestExpressionsCannotLeaveTheirBrackets(t *testing.T) {
	for sql, valid := range map[string]bool{
		`'a;b)' || "c;)"`: true, `'it''s'`: true, `E'\';'`: true, `'\'`: true, `$$;$$`: true, `$a$ $$ ) $a$`: true,
		`a$b$ + 1`: true, `(x[1])`: true, `1 /* ; /* ) */ ' */`: true, "1 -- ;)'\n+ 2": true, `date'\'`: true,
		"E'a'\n'\\''": true,

		`1; 2`: false, `'a`: false, `"a`: false, `E'\'`: false, `$a$ $b$`: false, `(1`: false, `1) + (2`: false,
		`(x[1)]`: false, `1 /* /* */`: false, `-- 1`: false, `$1`: false, `a$$;$$`: false, "1 --\r;": false,
		"E'a'\n'\\'' ; '": false,
	} {
		if _, err := checkSQL(sql); (err == nil) != valid {
			t.Errorf("%s: got %v", sql, err)
		}
	}
}

func TestATrailingCommentEndsItsLine(t *testing.T) {
	if got, err := checkSQL("l.n -- why"); err != nil || got != "l.n -- why\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestKeyFieldsAreKnownInAnySpelling(t *testing.T) {
	j := Join{Left: Side{Key: []string{"id", "Region"}}, Right: Side{Key: []string{"order_id", "Region"}}}
	const none = -1
	for sql, want := range map[string]int{
		`l.id`: 0, ` L . ID `: 0, `"l"."id"`: 0, `r.order_id`: 0, `COALESCE( r.order_id,l.id )`: 0, `r."Region"`: 1,
		`r.id`: none, `l.Region`: none, `"L".id`: none, `l.id + 1`: none, `l.'id'`: none, `id`: none, `l."`: none,
		`coalesce(l.id, l.id)`: none, `coalesce(l.id, r."Region")`: none, `nullif(l.id, r.order_id)`: none,
	} {
		if got, ok := j.KeyField(sql); ok != (want != none) || ok && got != want {
			t.Errorf("%s: got %d, %t", sql, got, ok)
		}
	}
}

func TestAnAggregateIsKeyedOnlyByASideThatEveryRowHas(t *testing.T) {
	for how, want := range map[How][3]bool{
		Inner: {true, true, true}, Left: {true, false, true}, Anti: {true, false, true},
		Right: {false, true, true}, Full: {false, false, true},
	} {
		for i, sql := range []string{"l.k", "r.k", "coalesce(l.k, r.k)"} {
			j := parseJoin(t, fmt.Sprintf(`kind: equi, how: %s, left: a, right: b, key: k,
    aggregates: {g: {group_by: {x: %q}, values: {n: {count: "*"}}}}`, how, sql))
			if got := j.Aggregates[0].Keyed; got != want[i] {
				t.Errorf("how: %s by %s: keyed is %t", how, sql, got)
			}
		}
	}
}

func TestKeyColumnsFollowTheKeysOrder(t *testing.T) {
	for key, want := range map[string]string{"[k, K]": "true [y x]", "[]": "true []"} {
		j := parseJoin(t, "kind: equi, left: a, right: b, key: "+key+`,
    aggregates: {g: {group_by: {x: l."K", y: r.K}, values: {n: {count: "*"}}}}`)
		if got := fmt.Sprint(j.Aggregates[0].Keyed, j.Aggregates[0].KeyColumns); got != want {
			t.Errorf("key %s: got %s", key, got)
		}
	}
}

func TestADefaultColumnIsPrefixedUntilItsNameIsFree(t *testing.T) {
	file, err := Parse("joins.yaml", []byte(`events: {a: {fields: {id: text}}, b: {fields: {id: text, b_id: text}}}
joins: {j: {kind: one_to_many, left: a, right: b, key: id}}`))
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, c := range file.Joins[0].Select {
		got += c.Name + "=" + c.Expr.SQL + " "
	}
	if want := `id=l."id" b_b_id=r."id" b_id=r."b_id" `; got != want {
		t.Errorf("got %s", got)
	}
}
