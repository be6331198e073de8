package input

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/pgjoin/pgjoin/internal/model/charset"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func eventOf(fields ...definition.Field) *definition.File {
	return &definition.File{Events: []definition.Event{{Name: "e", Fields: fields}}}
}

// readAll returns the bodies that stdin gives for the event e, a line each, or else the error's text.
func readAll(t *testing.T, stdin io.Reader, opts Options) string {
	t.Helper()
	opts.Stdin = stdin
	r, err := Open(t.Context(), []string{"e=-"}, opts)
	if err != nil {
		return err.Error()
	}
	defer r.Close()
	var lines []string
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(lines, "\n")
		}
		if err != nil {
			return err.Error()
		}
		lines = append(lines, strings.Join(append([]string{string(record.Body)}, record.Header[decode.ErrorHeader]...), " ! "))
	}
}

func gzipped(content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return packed.String()
}

var sale = eventOf(definition.Field{Name: "sale_id", Type: definition.Text}, definition.Field{Name: "n", Type: definition.Numeric})

func savedForms() map[string]string {
	const plain = "sale_id,n\n007,1.5\nZoë,2\n"
	const first, second = `{"sale_id":"007","n":"1.5"}`, `{"sale_id":"Zoë","n":"2"}`
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(plain)
	return map[string]string{
		"plain": plain, "UTF-16": little, "UTF-16 with no mark": big, "gzip": gzipped(little),
		"Windows-1252":     strings.ReplaceAll(plain, "ë", "\xeb"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"tabs":             strings.ReplaceAll(plain, ",", "\t"),
		"sep line":         "sep=:\n" + strings.ReplaceAll(plain, ",", ":"),
		"title":            "Sales, spring\r\n\r\nSale ID;N\r\n007;1,5\r\n;\r\nZoë;2;\r\n",
		"padded":           "sale_id, n\n=\"007\", \"1.5\"\nZoë , 2\n",
		"reordered":        "sale_id,n\n007,1.5\n" + byteOrderMark + "N,Sale ID\n2,Zoë",
		"joined":           "sale_id,n\n007,1.5\nsale_id,n\nZoë,2",
		"JSON Lines in CR": first + "\r" + second + "\r",
		"array":            "[\n " + first + ",\n " + second + "\n]\n",
		"indented objects": strings.ReplaceAll(first+second, "{", "{\n  "),
	}
}

func TestEverySavedFormGivesTheSameRecords(t *testing.T) {
	const want = `{"sale_id":"007","n":"1.5"}` + "\n" + `{"sale_id":"Zoë","n":"2"}`
	for name, content := range savedForms() {
		opts := Options{Definition: sale}
		if name == "UTF-16 with no mark" {
			opts.Encoding = named(t, "utf-16be")
		}
		if got := readAll(t, iotest.OneByteReader(strings.NewReader(content)), opts); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func named(t *testing.T, name string) charset.Encoding {
	encoding, err := charset.Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return encoding
}

func TestAnEncodingIsNamedOrElseGuessedWithAWarning(t *testing.T) {
	wide, _ := utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String("sale_id,n\nЖ,1\n")
	late := "sale_id,n\n" + strings.Repeat("a,1\n", headBytes/3) + "Zo\xeb,1\n"
	for _, c := range []struct{ encoding, content, want, warning string }{
		{"cp1251", "sale_id,n\n\xc6,1\n", `"Ж"`, ""},
		{"cp1251", "{\"sale_id\":\"\xc6\"}\n", `"Ж"`, ""},
		{"cp1251", byteOrderMark + "sale_id,n\nЖ,1\n", `"Ж"`, ""},
		{"utf-32", wide, `"Ж"`, ""},
		{"utf-8", "sale_id,n\n\xc6,1\n", "\"\xc6\"", ""},
		{"", "sale_id,n\n\xc6,1\nЖ,2\n", "\"\xc6\"", ""},
		{"", "sale_id,n\n\xc6,1\n", `"Æ"`, "--encoding"},
		{"", late, `"Zoë"`, "--encoding"},
		{"", wide, "name its encoding", ""},
		{"", savedForms()["UTF-16 with no mark"], "name its encoding", ""},
	} {
		var warning string
		opts := Options{Definition: sale, Warn: func(text string) { warning = text }}
		if c.encoding != "" {
			opts.Encoding = named(t, c.encoding)
		}
		got := readAll(t, strings.NewReader(c.content), opts)
		if !strings.Contains(got, c.want) || !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%.40q as %q: got %.200s, with the warning %q", c.content, c.encoding, got, warning)
		}
	}
}

func TestAWholeColumnDecidesHowItsValuesAreRead(t *testing.T) {
	const number, whole, at = definition.Numeric, definition.Bigint, definition.Timestamptz
	for _, c := range []struct {
		typ                definition.Type
		mark, values, want string
	}{
		{number, "", "1.234|0,5|1 000 000", "1234|0.5|1000000"},
		{number, "", "1,234|12,34,567.80|1'000.5|NA", "1234|1234567.80|1000.5|NA"},
		{number, "", "($1,200.50)|−3|4-|-$5|1.5E+15|5%", "-1200.50|-3|-4|-5|1.5E+15|5%"},
		{number, "", "１，２３４．５０|－３|￥５", "1234.50|-3|5"},
		{number, "", "1.234|7", `column "v" (field e.v): the mark in "1.234" on line 2 may set off`},
		{number, ",", "1.234|1.5", `1234|1.5 ! column "v": "1.5" is not a number with a decimal comma`},
		{number, "", "1.5|1,5", "--decimal-mark"},
		{number, "", "$1|2 €", "different currencies"},
		{whole, "", "1.234|9007199254740993", "1234|9007199254740993"},
		{whole, "", "1.000", "--decimal-mark"},
		{whole, "", "1.23E+15", "has lost digits"},
		{definition.Text, "", "1,23E+15", "has lost digits"},
		{at, "", "01/02/2024|13/02/2024 9:05", "2024-02-01|2024-02-13T09:05"},
		{at, "", "1/2/24 12:05 AM|2/13/24 1:00:01 pm +02:00", "2024-01-02T00:05|2024-02-13T13:00:01+02:00"},
		{at, "", "31-Mar-24|March 1, 2024|2024/3/1", "2024-03-31|2024-03-01|2024-03-01"},
		{at, "", "01/02/2024", "\"01/02/2024\" on line 2 may have the day or the month first"},
		{at, "", "13/02/2024|02/13/2024", "`format`"},
		{at, "", "24/03/31", "year first or last"},
		{at, "", "24.03.31|24.04.01", "year first or last"},
		{at, "", "24.03.31|13/04/2024", "year first or last"},
		{at, "", "03.04.2024|3/31/2024", `"03.04.2024" on line 2 may have the day or the month first`},
		{number, "", "100 (250)|12(3)|$(4)", "100 (250)|12(3)|-4"},
		{number, "", "3.5|1.250.000", `"1.250.000" on line 3 has points between thousands`},
		{definition.Text, "", "1.23457e+15", "has lost digits"},
	} {
		content := "v;\n" + strings.ReplaceAll(c.values, "|", ";\n") + ";\n"
		opts := Options{Definition: eventOf(definition.Field{Name: "v", Type: c.typ}), DecimalMark: c.mark}
		got := strings.NewReplacer(`{"v":"`, "", `"}`, "", "\n", "|").Replace(readAll(t, strings.NewReader(content), opts))
		if isMessage := strings.Contains(c.want, " ") || strings.ContainsAny(c.want[:1], "-`"); got != c.want &&
			(!isMessage || !strings.Contains(got, c.want)) {
			t.Errorf("%s: got %s, want %s", c.values, got, c.want)
		}
	}
}

func TestRowsThatWouldMisleadAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		"sale_id,n\nTotal,1.234\nb,2\nTotal,3\n":        `"1.234"}` + "\n" + `{"sale_id":"b","n":"2"}` + "\nTotal,3 ! the row looks like",
		"sale_id,n\na,1\nSubtotal,1\nb,2\n":             "totals, so it is not taken as an event; if it is data, put another column of text first\n" + `{"sale_id":"b"`,
		"sale_id,n\na,1\nTotal,1\nMade by SAP,\n":       "totals, so it is not taken as an event; if it is data, put another column of text first\nMade by SAP, ! the row looks like a report's footer",
		"sale_id,n\na,1\n\nSummary\nRows,1\n":           "Rows,1 ! the row looks like a report's footer",
		"sale_id,n,note\na,1,\"big\nb,2,ok\nc,3,5\"\n":  "a quote on line 2 makes one cell of lines that look like rows, up to line 4",
		"sale_id,n,note\n\"a\",\"1\",\"big\nb,2,ok\"\n": `"note":"big\u000ab,2,ok"`,
		"sale_id,n,x\na,1,2\nn,sale_id,y\n1,b,2\n":      `line 3 is a second row of headings, without exactly one "x"`,
		"sale_id,n\na,19.990\nb,\"3,5\"\n":              `"19.990" on line 2 may well have a decimal point`,
		"sale_id,n\na,1,5\n":                            "the headings have 2 cells, but the row has 3",
		"sale_id,n,\na,1,5\n":                           "a cell beyond the last heading",
		"Sale ID,SaleId,n\n":                            "more than one column",
		gzipped("sale_id,n\na,1\n")[:30]:                "cut short",
	} {
		if got := readAll(t, strings.NewReader(content), Options{Definition: sale}); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}

func TestCellsGoUnderTheirFromAndKeepTheirFormat(t *testing.T) {
	def := eventOf(definition.Field{Name: "at", Type: definition.Date, From: []string{"sold.on"}, Formats: []string{"%d/%m/%Y"}},
		definition.Field{Name: "n", Type: definition.Numeric})
	def.Events[0].NullValues = []string{"9.999"}
	got := readAll(t, strings.NewReader("Sold on;n\n01/02/2024;9.999\n"), Options{Definition: def})
	if want := `{"sold.on":"01/02/2024","n":"9.999"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestARowForASourceWithAnEnvelopeNamesItsEventInAHeader(t *testing.T) {
	def := eventOf(definition.Field{Name: "id", Type: definition.Text})
	def.Sources = []definition.Source{{Envelope: definition.Debezium, TypeFrom: definition.TypeFrom{Path: "source.table"}}}
	r, err := Open(t.Context(), []string{"-"}, Options{Definition: def, Stdin: strings.NewReader("Source table,id\ne,1\n")})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if record, err := r.Next(); err != nil || strings.Join(record.Header[decode.EventHeader], "") != "e" {
		t.Errorf("got %+v, %v", record, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, content := range savedForms() {
		f.Add([]byte(content))
	}
	f.Add([]byte("sale_id;n;at\n\"a\n\"\"\";(1.234,5 €);13/2/24 1:05 PM\nTotal;1;\n"))
	f.Add(parquetOf(f, []struct {
		ID string  `parquet:"sale_id"`
		N  []int64 `parquet:"n,list"`
	}{{"a", []int64{1, 2}}}))
	dated := eventOf(definition.Field{Name: "at", Type: definition.Timestamptz})
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, def := range []*definition.File{nil, sale, dated} {
			opts := Options{Definition: def, MaxBytes: 256}
			whole := readAll(t, bytes.NewReader(content), opts)
			trickled := readAll(t, io.MultiReader(iotest.OneByteReader(bytes.NewReader(content[:min(len(content), 40)])),
				bytes.NewReader(content[min(len(content), 40):])), opts)
			if whole != trickled {
				t.Errorf("the records depend on how the bytes arrive:\n%s\n%s", whole, trickled)
			}
		}
	})
}
