package decode

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

func TestADecodedEventGivesItsKeyAsJSON(t *testing.T) {
	for name, c := range map[string]struct {
		routes []catalog.Route
		want   string
	}{
		"fields in the key's order": {[]catalog.Route{{Key: []string{"n", "name"}}}, `{"n":1.5,"name":"a\"b"}`},
		"a null on an outer side":   {[]catalog.Route{{Key: []string{"gap"}, Outer: true}}, `{"gap":null}`},
		"no key fields":             {[]catalog.Route{{}}, `{}`},
		"the route that it takes":   {[]catalog.Route{{Key: []string{"gap"}}, {Key: []string{"day"}}}, `{"day":"2024-03-31"}`},
	} {
		t.Run(name, func(t *testing.T) {
			spec := valueSpec("text")
			input := &spec.Inputs[0]
			input.Routes = c.routes
			input.Event.Fields = fields("absent:uuid", "name:text", "gap:date", "n:numeric", "day:date")
			result := newDecoder(t, spec).Decode(message("events.e", `{"name":"a\"b","gap":null,"n":1.50,"day":"2024-03-31"}`))
			if result.Rejection != nil {
				t.Fatal(result.Rejection.Detail)
			}
			if got := string(EventKey(*input, result.Event)); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
