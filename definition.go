package pgjoin

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/admin/plan"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish"
)

// Definition is a valid definition file: its events and its joins. It is safe for concurrent use.
type Definition struct {
	file *definition.File
	// inspector is built once, since that plans every join.
	inspector func() (*publish.Producer, error)
}

// Load reads a definition file and checks it, as `pgjoin check` does. An error gives the line and column of each mistake.
// Only Postgres can find some mistakes in SQL, such as an unknown function, so Migrate reports those.
func Load(path string) (*Definition, error) { return checked(definition.Load(path)) }

// Parse is Load for text that is in memory, such as an embedded file. Errors call the text by the name, and the files that it
// refers to are looked for beside that name.
func Parse(name string, text []byte) (*Definition, error) {
	return checked(definition.Parse(name, text))
}

func checked(file *definition.File, err error) (*Definition, error) {
	if err == nil {
		_, err = generate.Initial(file)
	}
	if err != nil {
		return nil, err
	}
	inspector := sync.OnceValues(func() (*publish.Producer, error) { return publish.NewProducer(nil, file, publish.EntriesOf(file)) })
	return &Definition{file, inspector}, nil
}

// Events lists the names of the events.
func (d *Definition) Events() []string { return d.file.EventNames() }

// Joins lists the names of the joins, each after the joins that it reads.
func (d *Definition) Joins() []string {
	names := make([]string, len(d.file.Joins))
	for i, join := range d.file.Joins {
		names[i] = join.Name
	}
	return names
}

// Plan describes the steps that keep each query current, as `pgjoin plan` does.
func (d *Definition) Plan() string {
	var text strings.Builder
	_ = plan.Write(&text, d.file.Joins) // A Builder takes every write.
	return text.String()
}

// CheckEvent decodes a value as the joins will once it is published, and needs no server. The error holds a [Rejection] for each
// join that cannot read the value. It cannot foresee a late event, or an expression that fails.
func (d *Definition) CheckEvent(event string, value any) error {
	producer, err := d.inspector()
	if err != nil {
		return err
	}
	events, err := producer.EventsOf(event, []any{value})
	if err != nil {
		return err
	}
	_, problems, err := producer.Inspect(context.Background(), events)
	for _, rejection := range rejectionsOf(problems) {
		err = errors.Join(err, rejection)
	}
	return err
}
