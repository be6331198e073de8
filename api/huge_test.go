package api

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestAHugeRowIsLeftOutOfEveryAnswerAndHidesNoOther(t *testing.T) {
	s := newSite(t)
	s.join(`{"type":"order","order_id":"o1"}
		{"type":"payment","payment_id":"p1","order_id":"o1","amount":5}
		{"type":"payment","payment_id":"p2","order_id":"o1","amount":"much"}
		{"type":"payment","payment_id":"p3","order_id":"o1","amount":6}`)
	// The decoder refuses such values, but an expression can make them, and an earlier release stored them.
	must(s.pool.Exec(t.Context(), `
		UPDATE shop._changes SET fields = to_jsonb(array_fill(1e999, '{9000}')) WHERE seq = 1;
		UPDATE pgjoin._dead_letters SET fields = to_jsonb(array_fill(1e999, '{9000}')), detail = repeat('x', 100000);
		CREATE VIEW shop.wide AS SELECT n, repeat('x', CASE n WHEN 2 THEN 9000000 ELSE 1 END) AS text FROM generate_series(1, 3) n;
		GRANT SELECT ON shop.wide TO PUBLIC`))
	for path, want := range map[string]string{
		"aggregates/wide": `[{"n":1,"text":"x"},{"_omitted":9000017},{"n":3,"text":"x"}]`,
		"explain?key=o1":  "its fields, of 9018000 bytes, are left out",
		"dead-letters":    `"field":"amount"`,
	} {
		if got := s.call(http.StatusOK, "GET /v1/joins/shop/"+path, ""); len(got) > 10_000 || !strings.Contains(got, want) {
			t.Errorf("%s gives %d bytes, without %s: %.1000s", path, len(got), want, got)
		}
	}
	s.get(http.StatusOK, "/v1/joins/shop/explain?key=o1", `"payment_id":"p1"`)
	s.get(http.StatusOK, "/v1/joins", `"warnings":[]`)

	next := s.follow("?after=start")
	_, first := next()
	_, second := next()
	testenv.Contains(s, strings.ReplaceAll(first+second, " ", ""), `"seq":1,"relation":"`, `"omitted":9018`, `"seq":2,`, `"fields":{`)
}
