// Package erase removes the rows that have a value in a field from every join, with all that came of them.
package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/words"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	// sparePasses is how many passes may find new rows, beyond the one that each of a query's tables may need.
	sparePasses = 10
	// chunkPatience bounds the wait for the partitions that a chunk needs.
	chunkPatience = 5 * time.Minute
)

// Options says what to erase, and with what.
type Options struct {
	procedures.Erasure
	Pool *pgxpool.Pool
	// JetStream is set if the messages are to be deleted too.
	JetStream jetstream.JetStream
	// Grace is how long a feed keeps the retractions for the readers that pgjoin does not know of.
	Grace time.Duration
	Meter *term.Meter
}

type erasure struct {
	Options
	// joins come each after those that it reads.
	joins   []*procedures.Join
	mention mention
	report  Report
	state   atomic.Pointer[string]
}

// Survey counts what Run would find, and changes nothing.
func Survey(ctx context.Context, opts Options) (Report, error) {
	return run(ctx, opts, func(e *erasure) error {
		e.report.IsSurvey = true
		if _, err := e.find(ctx); err != nil {
			return err
		}
		if _, err := e.markHistory(ctx, nil); err != nil {
			return err
		}
		if _, err := e.findLetters(ctx); err != nil {
			return err
		}
		_, err := e.findMessages(ctx)
		return err
	})
}

// Run erases, beside any workers. Each step is a short transaction that leaves every join whole, so after a failure another Run
// goes on with what is left.
func Run(ctx context.Context, opts Options) (Report, error) {
	return run(ctx, opts, func(e *erasure) error {
		// The messages go first, or a worker could bring their rows in afterwards.
		for _, step := range []func(context.Context) error{e.deleteMessages, e.eraseRows, e.eraseLetters, e.flushTargets, e.eraseTraces, e.blankHistory, e.findLeftovers} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

func run(ctx context.Context, opts Options, work func(*erasure) error) (Report, error) {
	e := &erasure{Options: opts, report: Report{Erasure: opts.Erasure, FromStream: opts.JetStream != nil}}
	e.state.Store(new("starting"))
	defer e.Meter.Show(func() string { return *e.state.Load() })()
	if err := migrations.CheckVersion(ctx, e.Pool); err != nil {
		return e.report, err
	}
	if err := e.load(ctx); err != nil {
		return e.report, err
	}
	if err := e.checkField(ctx); err != nil {
		return e.report, err
	}
	err := work(e)
	return e.report, err
}

func (e *erasure) load(ctx context.Context) error {
	joins, err := procedures.Load(ctx, e.Pool)
	if err != nil {
		return err
	}
	for _, join := range joins {
		if join.Spec.Versions.Functions < 2 {
			return fmt.Errorf("%s has the tables of an earlier release; run `pgjoin generate` and `pgjoin migrate up` first", join.Name)
		}
	}
	e.joins = upstreamFirst(joins)
	return nil
}

func upstreamFirst(joins []*procedures.Join) (ordered []*procedures.Join) {
	var add func(name string)
	add = func(name string) {
		i := slices.IndexFunc(joins, func(j *procedures.Join) bool { return j.Name == name })
		if i < 0 || slices.Contains(ordered, joins[i]) {
			return
		}
		for _, lane := range joins[i].Spec.Lanes {
			add(lane.Upstream)
		}
		ordered = append(ordered, joins[i])
	}
	for _, join := range joins {
		add(join.Name)
	}
	return ordered
}

// checkField refuses a misspelt name or value, under which nothing would be found. It also learns how else both may be spelt.
func (e *erasure) checkField(ctx context.Context) error {
	var known []string
	var all procedures.Spellings
	for _, join := range e.joins {
		names, err := join.FieldNames(ctx)
		if err != nil {
			return err
		}
		own, err := join.Spellings(ctx, e.Erasure)
		if err != nil {
			return err
		}
		all.Values, all.Names = append(all.Values, own.Values...), append(all.Names, own.Names...)
		if known = append(known, names...); slices.Contains(names, e.Field) {
			e.report.noteLimits(join)
		}
	}
	if known = distinct(known); !slices.Contains(known, e.Field) {
		return fmt.Errorf("no join has a field or a column named %q; %s", e.Field, words.Suggest(e.Field, known))
	}
	if len(all.Names) > 0 && len(all.Values) == 0 {
		return fmt.Errorf("%q is no value of the type that %s has", e.Value, e.Field)
	}
	e.mention = newMention(distinct(append(all.Values, e.Value)), distinct(slices.Concat(all.Names, e.memberNames(), []string{e.Field})))
	return nil
}

// memberNames lists those under which messages have the field.
func (e *erasure) memberNames() (names []string) {
	for _, join := range e.joins {
		for i, input := range join.Spec.Inputs {
			for _, f := range input.Event.Fields {
				for _, path := range f.From {
					if join.Spec.IsNamed(i, f.Name, e.Field) {
						names = append(names, path[strings.LastIndex(path, ".")+1:])
					}
				}
			}
		}
	}
	return names
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

// eraseRows makes passes until one finds nothing, since workers go on meanwhile.
func (e *erasure) eraseRows(ctx context.Context) error {
	passes := sparePasses
	for _, join := range e.joins {
		passes = max(passes, sparePasses+len(join.Spec.Holdings))
	}
	for range passes {
		done, err := e.pass(ctx)
		if errors.Is(err, procedures.ErrRefused) {
			err = e.load(ctx)
		}
		if done || err != nil {
			return err
		}
	}
	return errors.New("rows with the value keep coming; stop what sends them, let the workers catch up, and run this again")
}

func (e *erasure) pass(ctx context.Context) (done bool, err error) {
	if err := e.catchUp(ctx); err != nil {
		return false, err
	}
	found, err := e.find(ctx)
	if err != nil {
		return false, err
	}
	done = true
	for _, join := range e.joins {
		chunks := found[join.Name]
		for i := 0; i < len(chunks) && chunks[i].Stage != nil && *chunks[i].Stage == *chunks[0].Stage; i++ {
			e.state.Store(new(fmt.Sprintf("erasing from %s: %d%%", join.Name, 100*i/len(chunks))))
			if done, err = false, e.eraseChunk(ctx, join, chunks[i]); err != nil {
				return false, fmt.Errorf("erase from %s: %w", join.Name, err)
			}
		}
	}
	if !done {
		return false, nil
	}
	marked, err := e.markHistory(ctx, found)
	if done = marked == 0 && err == nil; done {
		e.report.noteDerived(e.joins, found)
	}
	return done, err
}

// find gives the chunks of each join, by its name.
func (e *erasure) find(ctx context.Context) (found map[string][]procedures.Chunk, err error) {
	found = map[string][]procedures.Chunk{}
	for _, join := range e.joins {
		e.state.Store(new("searching " + join.Name))
		if found[join.Name], err = join.FindValue(ctx, e.Erasure); err != nil {
			return nil, fmt.Errorf("search %s: %w", join.Name, err)
		}
		e.report.found(join.Name, found[join.Name])
	}
	return found, nil
}

func (e *erasure) eraseChunk(ctx context.Context, join *procedures.Join, chunk procedures.Chunk) (err error) {
	for deadline := time.Now().Add(chunkPatience); time.Now().Before(deadline); {
		var chained []procedures.Tally
		switch chained, err = join.Erase(ctx, e.Erasure, chunk, e.JetStream == nil); {
		case errors.Is(err, procedures.ErrRefused):
			if err := e.catchUp(ctx); err != nil {
				return err
			}
		case !conn.GaveWay(err):
			e.report.chained(chained)
			return err
		}
	}
	return fmt.Errorf("it has been busy for %s, or so has a chain of it: %s", chunkPatience, err.Error())
}

// markHistory passes over a join that has rows left, whose feed has to go on showing them.
func (e *erasure) markHistory(ctx context.Context, left map[string][]procedures.Chunk) (total int64, err error) {
	for _, join := range e.joins {
		if len(left[join.Name]) > 0 {
			continue
		}
		e.state.Store(new("searching the feed of " + join.Name))
		count, err := join.MarkHistory(ctx, e.Erasure, e.Grace, e.report.IsSurvey)
		if err != nil {
			return 0, fmt.Errorf("search the feed of %s: %w", join.Name, err)
		}
		total += count
		e.report.count(join.Name, "feed").Rows += count
	}
	return total, nil
}
