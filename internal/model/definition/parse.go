package definition

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxProblems keeps the report of a badly broken file to one screen.
const maxProblems = 20

// Load reads and checks the definition file at path.
func Load(path string) (*File, error) {
	text, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil {
		return nil, fmt.Errorf("read the definition: %w", err)
	}
	return Parse(path, text)
}

// Parse checks the text of a definition file and fills in its defaults. The error has one line for each
// problem. A file that the text names is read relative to filename.
func Parse(filename string, text []byte) (*File, error) {
	p := &parser{
		filename: filename,
		merged:   map[*yaml.Node]*mergedPairs{},
		splits:   map[string]object{},
		events:   map[string]*declaredEvent{},
		joins:    map[string]*declaredJoin{},
		targets:  map[Table]string{},
	}
	node := p.document(text)
	if node == nil {
		return nil, p.err()
	}
	root := value{p: p}.child("", node, node)
	file := p.file(root.object("sources", "events", "joins"))
	if err := p.err(); err != nil {
		return nil, err
	}
	return file, nil
}

// parser gathers problems instead of stopping, so that one run reports several.
type parser struct {
	filename, text string
	problems       []problem
	// merged remembers each mapping's keys, which keeps nested merges from costing exponential time.
	merged map[*yaml.Node]*mergedPairs

	sources []Source
	splits  map[string]object
	events  map[string]*declaredEvent
	joins   map[string]*declaredJoin
	// targets has the place at which each `into` table is named.
	targets map[Table]string
	// ordered holds the joins as they are finished, each after those it reads.
	ordered []*Join
}

type problem struct {
	Place
	text string
}

func (p *parser) file(top object) *File {
	p.readSources(top.get("sources"))
	events := p.readEvents(top.need("events", "declare each type of message and its fields"))
	joins := p.readJoins(top.need("joins", "declare a join, with its query"))
	if len(p.problems) == 0 {
		for _, source := range p.sources {
			p.checkKeyOf(source, joins)
		}
	}
	file := &File{Sources: p.sources, Events: events, Joins: joins}
	for _, j := range joins {
		if p.joins[j.Name].defaultTTL && slices.ContainsFunc(j.Reads(), func(side Side) bool { return !side.Event.Lasts() }) {
			file.DefaultTTLs = append(file.DefaultTTLs, j.Name)
		}
	}
	return file
}

func (p *parser) report(line, column int, text string) {
	p.problems = append(p.problems, problem{Place{p.filename, line, column}, text})
}

// cleanly runs read and reports whether it found no problem. Checks that build on a broken part are
// skipped, so that one mistake gives one message.
func (p *parser) cleanly(read func()) bool {
	before := len(p.problems)
	read()
	return len(p.problems) == before
}

func (p *parser) err() error {
	slices.SortFunc(p.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.text, b.text))
	})
	problems := slices.Compact(p.problems)
	var errs []error
	for i, found := range problems {
		if i == maxProblems {
			errs = append(errs, fmt.Errorf("%s: and %d more", p.filename, len(problems)-i))
			break
		}
		errs = append(errs, fmt.Errorf("%s: %s", found.Place, found.text))
	}
	return errors.Join(errs...)
}
