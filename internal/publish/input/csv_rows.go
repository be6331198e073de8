package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// section is the rows under one row of headings. Files that were joined end to end have several.
type section struct {
	headings []string
	// order gives, for each of the file's first headings, its column here or -1. It is nil if none has moved.
	order  []int
	report report
}

func (t *csvTable) next() (row, error) {
	for {
		r, err := t.rows.next()
		t.notUTF8 = t.notUTF8 || !utf8.Valid(r.raw)
		if err != nil || r.overlong || r.fault != "" {
			return r, err
		}
		first := slices.IndexFunc(r.cells, isFilled)
		if first < 0 || string(r.raw) == "\x1a" {
			continue
		}
		if t.rows.swallowedRows(len(t.section.headings)) {
			return r, fmt.Errorf("a quote on line %d makes one cell of lines that look like rows, up to line %d; "+
				"remove it if it is stray, or put every cell of the row in quotes if it is meant", r.line, t.rows.lastLine())
		}
		if isSeam, err := t.startSection(r); err != nil {
			return r, err
		} else if isSeam {
			continue
		}
		if r.fault = t.summarises(r, first); r.fault == "" {
			r.fault = t.section.fit(&r)
		}
		return r, nil
	}
}

func isFilled(cell []byte) bool { return len(bytes.TrimSpace(cell)) > 0 }

// fit gives a row one cell for each heading. Only empty cells, or those under no heading, may be extra or missing.
func (s *section) fit(r *row) (fault string) {
	width, cells := len(s.headings), len(r.cells)
	switch {
	case cells > width && !slices.ContainsFunc(r.cells[width:], isFilled):
		r.cells = r.cells[:width]
	case cells < width && strings.Join(s.headings[cells:], "") == "":
		r.cells = append(r.cells, make([][]byte, width-cells)...)
	case cells != width:
		return fmt.Sprintf("the headings have %d cells, but the row has %d", width, cells)
	}
	if s.headings[width-1] == "" && isFilled(r.cells[width-1]) {
		return "the row has a cell beyond the last heading"
	}
	if s.order != nil {
		moved := make([][]byte, len(s.order))
		for i, column := range s.order {
			if column >= 0 {
				moved[i] = r.cells[column]
			}
		}
		r.cells = moved
	}
	return ""
}

// headingIndex tells quickly whether a cell is one of the file's first headings.
type headingIndex struct {
	folded map[string]bool
	// initials spares most cells the folding.
	initials [256]bool
}

func indexHeadings(names []string) headingIndex {
	index := headingIndex{folded: map[string]bool{}}
	for _, name := range names {
		if folded := fold(name); folded != "" {
			index.folded[folded] = true
			index.initials[name[0]|0x20], index.initials[folded[0]|0x20] = true, true
		}
	}
	return index
}

// mostOf reports whether most of the filled cells, and at least two, are headings.
func (h *headingIndex) mostOf(cells [][]byte) bool {
	mayBe := func(cell []byte) bool {
		cell = bytes.TrimSpace(cell)
		return len(cell) > 0 && (h.initials[cell[0]|0x20] || cell[0] >= utf8.RuneSelf)
	}
	var filled, likely int
	for _, cell := range cells {
		if isFilled(cell) {
			filled++
		}
		if mayBe(cell) {
			likely++
		}
	}
	least := max(min(2, len(h.folded)), min(filled, len(h.folded))/2+1)
	if likely < least || len(cells) < 2 {
		return false
	}
	var found []string
	for _, cell := range cells {
		if name := fold(string(cell)); h.folded[name] && !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	return len(found) >= least && (len(found) > 1 || filled == 1)
}

// startSection takes a row of headings in mid-file, in whatever order, for the seam of two files.
func (t *csvTable) startSection(r row) (isSeam bool, err error) {
	if !t.names.mostOf(r.cells) {
		return false, nil
	}
	var found headings
	for _, cell := range r.cells {
		found = append(found, strings.TrimSpace(strings.TrimPrefix(string(cell), byteOrderMark)))
	}
	t.section = section{headings: found}
	if slices.Equal(found, t.headings) {
		return true, nil
	}
	for _, name := range t.headings {
		column := -1
		if name != "" {
			if column, err = found.find(name); column < 0 || err != nil {
				return true, fmt.Errorf("line %d is a second row of headings, without exactly one %.100q; "+
					"give its rows as a file of their own", r.line, name)
			}
		}
		t.section.order = append(t.section.order, column)
	}
	return true, nil
}
