// Package publish puts events, from files or from memory, on their sources' streams.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

const progressInterval = 250 * time.Millisecond

// Place is a file and a line in it.
type Place = records.Place

// Options are all optional. The callbacks run on the goroutine that called Publish, in the order of the input.
type Options struct {
	Mode Mode
	// Warn is called at the end for each field that messages lacked, or whose times lost digits.
	Warn func(text string)
	// Rejected is called once for each record that will become a dead letter on being decoded.
	Rejected func(Problem)
	// Progress is called a few times a second while records come, and once at the end.
	Progress func(Progress)
	// Sent is called for each record that a stream has stored, rejected or not.
	Sent func(stream string, seq uint64, place Place)
	// Tables takes the rows of the events that are tables. Without it, such a row is an error.
	Tables TableWriter
}

// Problem is why a record will be rejected.
type Problem struct {
	Place Place
	// Join is the one that rejects the record. It is empty without a definition.
	Join string
	catalog.Rejection
}

// String gives the place and the cause on one line.
func (p Problem) String() string {
	if p.Field == "" {
		return fmt.Sprintf("%s: %s: %s", p.Place, p.Reason, p.Detail)
	}
	return fmt.Sprintf("%s: %s: %s.%s: %s", p.Place, p.Reason, p.Event, p.Field, p.Detail)
}

// Summary counts records. Rejected ones are sent too, so that the joins count them and keep their bytes.
type Summary struct {
	Sent     int64
	Rejected int64
	// Skipped were on their stream already. Reordered, a part of Sent, filled gaps that an earlier attempt left.
	Skipped, Reordered int64
}

// Progress says how far Publish has come.
type Progress struct {
	Summary
	// File is the input being read.
	File string
	// Bytes of TotalBytes have been read, over all inputs. TotalBytes is 0 when a pipe hides it.
	Bytes, TotalBytes int64
	// Searched counts the messages read so far, while a stream is being searched for the place to resume.
	Searched int64
}

// Publish sends the inputs in order. Without a definition it uses the default source, and finds only
// the rows that are unreadable. After an error the summary still counts what is known to be stored.
func (in *Inputs) Publish(ctx context.Context, js jetstream.JetStream, opts Options) (Summary, error) {
	p, err := in.publisher(ctx, js, opts)
	if err != nil {
		return Summary{}, err
	}
	p.sender = NewSender(js)
	if opts.Mode != Unmarked {
		if p.fingerprints, err = in.Fingerprints(ctx); err != nil {
			return Summary{}, err
		}
	}
	return p.finish(p.run(ctx))
}

type publisher struct {
	opts   Options
	inputs *Inputs
	// fingerprints has one for each input, which is empty if its messages are not to be marked. It is nil if none are.
	fingerprints []string
	// bookmarks is by stream.
	bookmarks map[string]bookmarks
	router    *router
	tables    map[string]*table
	census    census
	sender    *Sender
	progress  Progress
	reported  time.Time
}

// routed is a record with its message, and the problems that the joins will find in it.
type routed struct {
	record   records.Record
	msg      *nats.Msg
	problems []Problem
	// bookmark is nil for an unmarked message, and msg is nil if the bookmark has the record.
	bookmark *bookmark
	// table is set, and msg is not, for a row of one.
	table *table
	row   catalog.Event
}

// publisher prepares to read the inputs. With a nil js, it needs no server.
func (in *Inputs) publisher(ctx context.Context, js jetstream.JetStream, opts Options) (*publisher, error) {
	def, maxBytes := in.Definition, records.DefaultMaxBytes
	router, err := newRouter(js, def, EntriesOf(def))
	if err != nil {
		return nil, err
	}
	router.fillsBuckets = opts.Tables != nil
	if js != nil {
		maxBytes = int(js.Conn().MaxPayload())
	}
	p := &publisher{opts: opts, inputs: in, bookmarks: map[string]bookmarks{}, router: router, census: newCensus(def), reported: time.Now()}
	if p.tables, err = tablesOf(def); err != nil {
		return nil, err
	}
	return p, in.Limit(ctx, maxBytes)
}

func (p *publisher) run(ctx context.Context) error {
	for {
		r, err := p.next(ctx)
		if errors.Is(err, io.EOF) && p.opts.Tables != nil {
			return cmp.Or(p.sender.Flush(ctx), p.opts.Tables.Flush(ctx))
		} else if errors.Is(err, io.EOF) {
			return p.sender.Flush(ctx)
		}
		if err == nil && r.table != nil {
			err = p.writeRow(ctx, r)
		}
		if err != nil {
			// A failure among the messages in flight comes earlier in the input.
			return cmp.Or(p.sender.Flush(ctx), err)
		}
		if r.msg != nil {
			if err := p.sender.send(ctx, r.msg, r.record.Place, func(ack *jetstream.PubAck) { p.stored(ack, r) }); err != nil {
				return err
			}
		} else if r.table == nil {
			p.progress.Skipped++
		}
		p.taken(r)
	}
}

func (p *publisher) next(ctx context.Context) (r routed, err error) {
	if err := ctx.Err(); err != nil {
		return r, err
	}
	if r.record, err = p.inputs.Next(); err != nil {
		return r, err
	}
	p.progress.File = r.record.Place.File
	if err := p.route(ctx, &r); err != nil {
		return r, fmt.Errorf("%s: %w", r.record.Place, err)
	}
	return r, nil
}

func (p *publisher) route(ctx context.Context, r *routed) error {
	if table := p.tables[r.record.Event]; table != nil {
		table.read(r)
		return nil
	}
	o, t, err := p.router.find(ctx, r.record.Event)
	if err != nil {
		return err
	}
	if r.bookmark, err = p.bookmark(ctx, o, r.record.Input); err != nil {
		return err
	}
	var header nats.Header
	if r.bookmark != nil {
		if r.bookmark.has(r.record.Number) {
			return nil
		}
		header = r.bookmark.header(r.record.Number)
	}
	r.msg, r.problems = o.address(r.record, t, header)
	return nil
}

// bookmark returns the current input's on the outlet's stream. One search serves all the inputs still to come.
func (p *publisher) bookmark(ctx context.Context, o *outlet, current int) (*bookmark, error) {
	if p.fingerprints == nil || p.fingerprints[current] == "" {
		return nil, nil
	}
	toCome, stream := p.fingerprints[current:], o.source.Stream
	if p.bookmarks[stream] == nil {
		files := slices.DeleteFunc(slices.Clone(toCome), func(fingerprint string) bool { return fingerprint == "" })
		found, err := findBookmarks(ctx, o.stream, files, p.opts.Mode, func(count int64) {
			if p.progress.Searched = count; time.Since(p.reported) >= progressInterval {
				p.report()
			}
		})
		p.progress.Searched = 0
		if err != nil {
			return nil, fmt.Errorf("find out what stream %s already has: %w; --again sends everything without looking", stream, err)
		}
		p.bookmarks[stream] = found
	}
	return p.bookmarks[stream][toCome[0]], nil
}

func (p *publisher) taken(r routed) {
	p.census.add(r.record)
	if len(r.problems) > 0 {
		p.progress.Rejected++
		if p.opts.Rejected != nil {
			p.opts.Rejected(r.problems[0])
		}
	}
	if time.Since(p.reported) >= progressInterval {
		p.report()
	}
}

func (p *publisher) finish(err error) (Summary, error) {
	p.report()
	if err == nil && p.opts.Warn != nil {
		for _, text := range p.warnings() {
			p.opts.Warn(text)
		}
	}
	return p.progress.Summary, err
}

func (p *publisher) stored(ack *jetstream.PubAck, r routed) {
	if r.bookmark != nil {
		r.bookmark.acknowledged(r.record.Number, ack.Sequence)
	}
	if ack.Duplicate {
		p.progress.Skipped++
		return
	}
	p.progress.Sent++
	if r.bookmark != nil && r.record.Number < r.bookmark.highest {
		p.progress.Reordered++
	}
	if p.opts.Sent != nil {
		p.opts.Sent(ack.Stream, ack.Sequence, r.record.Place)
	}
}

func (p *publisher) report() {
	p.reported = time.Now()
	if p.opts.Progress != nil {
		p.progress.Bytes, p.progress.TotalBytes = p.inputs.Bytes()
		p.opts.Progress(p.progress)
	}
}
