package input

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func TestARowNamedTotalIsDataUnlessItAddsUp(t *testing.T) {
	for _, c := range []struct{ rows, refused, warning string }{
		{"Shell;40; Total;55; Aral;31;", "", `"Total" on line 3`},
		{"Aral;31; Shell;40; TOTAL;55;", "", `"TOTAL" on line 4`},
		{"Sum;71; Aral;31; Shell;40;", "", `"Sum" on line 2`},
		{"Shell;40;1 Total;55;1 Aral;31;1", "", "line 3"},
		{"a;1;0 b;2;0 Total;9;0", "", "line 4"},
		{"Shell;40; Total;55; Aral;31; Total;126;", "Total;126;", "line 3"},
		{"a;1; b;2; Total;3; c;4; Total;4; Total;7;", "Total;3; Total;4; Total;7;", ""},
		{"a;1.000,50;2 b;n/a;2 c;(0,25);5 Gesamt;1.000,25€;3", "Gesamt;1.000,25€;3", ""},
		{"a;0,33; b;0,33; c;0,33; Total;1,00;", "Total;1,00;", ""},
		{"Zo\xeb;1; b;2; Total;3;", "Total;3;", "--encoding"},
		{"a;1; Subtotal;9; Total:;9; Total;;", "Subtotal;9; Total:;9; Total;;", ""},
	} {
		var refused []string
		var warning string
		opts := Options{Definition: sale, Warn: func(text string) { warning += text }}
		records := strings.Split(readAll(t, strings.NewReader("sale_id;n;x\n"+strings.ReplaceAll(c.rows, " ", "\n")), opts), "\n")
		for _, record := range records {
			if row, _, found := strings.Cut(record, " ! "); found {
				refused = append(refused, row)
			}
		}
		if len(records) != len(strings.Fields(c.rows)) || !slices.Equal(refused, strings.Fields(c.refused)) ||
			!strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%s: got %q, with the warning %q", c.rows, records, warning)
		}
	}
}

func TestACellIsPreparedForItsFieldsOptions(t *testing.T) {
	for _, c := range []struct {
		field       definition.Field
		cells, want string
	}{
		{definition.Field{Type: definition.Date, Formats: []string{"excel", "%d.%m.%Y"}}, "45365,5|14.03.2024", `"45365.5"|"14.03.2024"`},
		{definition.Field{Type: definition.Numeric, StripNUL: true}, "1.234\x00|0,5", `"1234"|"0.5"`},
		{definition.Field{Type: definition.JSONB}, "[1,NaN]|inf|[nano]", `[1,NaN]|"inf"|"[nano]"`},
	} {
		c.field.Name = "v"
		content := strings.NewReader("v;\n" + strings.ReplaceAll(c.cells, "|", ";\n") + ";\n")
		got := strings.NewReplacer(`{"v":`, "", `}`, "", "\n", "|").Replace(readAll(t, content, Options{Definition: eventOf(c.field)}))
		if got != c.want {
			t.Errorf("%q: got %s, want %s", c.cells, got, c.want)
		}
	}
}

func TestHeadingsInAnotherEncodingNameTheFlag(t *testing.T) {
	// These bytes are Shift JIS, and the first two happen to be UTF-8 as well.
	got := readAll(t, strings.NewReader("\xc3\xbd\x96\xbc,n\na,1\n"), Options{Definition: sale})
	if !strings.Contains(got, "no column for sale_id") || !strings.Contains(got, "--encoding") {
		t.Errorf("got %s", got)
	}
}
