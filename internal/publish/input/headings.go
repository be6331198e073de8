package input

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// headings are the names of a table's columns.
type headings []string

// fold makes Order ID, order_id and orderId the same.
func fold(heading string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) || strings.ContainsRune("_-.", c) {
			return -1
		}
		return unicode.ToLower(c)
	}, heading)
}

// typeHeadings lists the columns that may name a row's event, the likeliest first.
func typeHeadings(def *definition.File) (names []string) {
	for _, source := range def.Sources {
		if naming := source.Naming(); naming.Path+naming.Header != "" {
			names = append(names, naming.Path+naming.Header)
		}
	}
	return append(names, records.TypeName)
}

// wantedHeadings returns, folded, the headings that a file of the event, or of mixed events, should have.
func wantedHeadings(event string, def *definition.File) map[string]bool {
	wanted := map[string]bool{}
	if event == "" {
		for _, name := range typeHeadings(def) {
			wanted[fold(name)] = true
		}
	}
	for _, declared := range def.Events {
		if event != "" && event != declared.Name {
			continue
		}
		for _, field := range declared.Fields {
			for _, key := range field.Paths() {
				wanted[fold(key)] = true
			}
		}
	}
	return wanted
}

// find returns name's column, or -1. An exact heading wins over one in another case or spacing.
func (h headings) find(name string) (int, error) {
	same := func(heading string) bool { return heading == name }
	if folded := fold(name); !slices.Contains(h, name) {
		same = func(heading string) bool { return folded != "" && fold(heading) == folded }
	}
	i := slices.IndexFunc(h, same)
	if i >= 0 && slices.ContainsFunc(h[i+1:], same) {
		return -1, errTwice(name)
	}
	return i, nil
}

func errTwice(name string) error {
	return fmt.Errorf("more than one column is headed %q; rename all but one", name)
}

func (h headings) typeColumn(f *file, def *definition.File) (int, error) {
	names := typeHeadings(def)
	for _, name := range names {
		if i, err := h.find(name); i >= 0 || err != nil {
			return i, err
		}
	}
	return -1, fmt.Errorf("no column is headed %q, so name the rows' event, as in EVENT=%s; %s", names[0], f.path, h)
}

func (h headings) String() string {
	const mostShown = 200
	var shown []string
	for _, heading := range h[:min(len(h), mostShown)] {
		shown = append(shown, fmt.Sprintf("%.100q", heading))
	}
	if more := len(h) - mostShown; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	text := "the headings are " + strings.Join(shown, ", ")
	if !utf8.ValidString(strings.Join(h, ",")) {
		text += "; they are not UTF-8, so name the file's encoding with --encoding"
	}
	return text
}
