// Package files is the commands' side of reading files of events: their progress, warnings and rejected records.
package files

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/charset"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/internal/publish/check"
	"github.com/pgjoin/pgjoin/internal/publish/input"
	"github.com/pgjoin/pgjoin/internal/term"
)

// Files are INPUT arguments, with what is needed to read them and to report on them.
type Files struct {
	// Definition may be nil for Publish.
	Definition *definition.File
	Inputs     []string
	Stdin      io.Reader
	Stderr     *term.Meter
	// DecimalMark and Encoding are as in input.Options.
	DecimalMark string
	Encoding    charset.Encoding
	// Mode is for Publish.
	Mode publish.Mode
}

// Loader publishes files, and names the records that are rejected.
type Loader struct {
	Files
	inputs  *publish.Inputs
	rejects rejections
	// sent is nil unless the lines of later rejections are wanted.
	sent   places
	tables publish.TableWriter
	latest atomic.Pointer[publish.Progress]
}

// Open finds missing files and wrong headings. The caller closes the result.
func (f Files) Open(ctx context.Context) (l *Loader, err error) {
	defer f.Stderr.Show(func() string { return "looking through the input's columns" })()
	l = &Loader{Files: f, rejects: rejections{out: f.Stderr, causes: map[string]int64{}}}
	reader, err := input.Open(ctx, f.Inputs, input.Options{
		Definition: f.Definition, Stdin: f.Stdin, DecimalMark: f.DecimalMark, Encoding: f.Encoding, Warn: f.warn, LeavePipes: true,
	})
	l.inputs = &publish.Inputs{Reader: reader, Definition: f.Definition}
	return l, err
}

func (f Files) warn(text string) { fmt.Fprintln(f.Stderr, term.Printable("warning: "+text)) }

// Close closes the files.
func (l *Loader) Close() {
	l.inputs.Close()
	l.sent.discard()
}

// Load publishes the files for joins in this process, and remembers each message's line for Report. The rows of tables go to a writer.
func (l *Loader) Load(ctx context.Context, js jetstream.JetStream, tables publish.TableWriter) error {
	l.sent, l.tables = places{}, tables
	_, err := l.publish(ctx, js)
	return err
}

// Report names the records that only a join could reject, sums up, and says whether any record was rejected.
func (l *Loader) Report(ctx context.Context, pool *pgxpool.Pool) (rejected bool, err error) {
	if err := l.rejects.addDeadLetters(ctx, pool, l.sent); err != nil {
		return false, err
	}
	l.rejects.summarize()
	return l.rejects.total > 0, nil
}

// Publish sends files to NATS, and reports whether any record was rejected.
func Publish(ctx context.Context, natsURL string, files Files) (rejected bool, err error) {
	l, err := files.Open(ctx)
	if err != nil {
		return false, err
	}
	defer l.Close()
	js, err := conn.NATS(natsURL)
	if err != nil {
		return false, err
	}
	defer js.Conn().Close()

	stop := files.Stderr.Show(l.Progress)
	summary, err := l.publish(ctx, js)
	stop()
	l.rejects.summarize()
	if err == nil || summary.Sent > 0 {
		fmt.Fprintln(files.Stderr, outcome(summary))
	}
	if err != nil && summary.Sent > 0 && files.Mode == publish.Resume && !slices.ContainsFunc(files.Inputs, input.IsPipe) {
		fmt.Fprintln(files.Stderr, "run the same command again to send the rest")
	}
	return summary.Rejected > 0, err
}

func outcome(s publish.Summary) string {
	if s.Sent == 0 && s.Skipped > 0 {
		return "nothing to send: " + term.Count(s.Skipped, "event") + " already published; --again sends everything anew"
	}
	text := fmt.Sprintf("published %s, %s rejected", term.Count(s.Sent, "event"), term.Number(s.Rejected))
	if s.Skipped > 0 {
		text += "; skipped " + term.Number(s.Skipped) + " already published"
	}
	if s.Reordered > 0 {
		text += "\nwarning: " + term.Count(s.Reordered, "event") + " that NATS did not take last time now " +
			"follow later rows; without a `version`, such a row wins over its correction"
	}
	return text
}

func (l *Loader) publish(ctx context.Context, js jetstream.JetStream) (publish.Summary, error) {
	opts := publish.Options{
		Mode:     l.Mode,
		Warn:     l.warn,
		Tables:   l.tables,
		Rejected: func(p publish.Problem) { l.rejects.add(p.Place.String(), p.Rejection) },
		Progress: func(p publish.Progress) { l.latest.Store(&p) },
	}
	if l.sent != nil {
		opts.Sent = l.sent.add
	}
	return l.inputs.Publish(ctx, js, opts)
}

// Check decodes the files without a server, prints a report, and says whether any record would be rejected.
func Check(ctx context.Context, files Files, stdout io.Writer) (rejected bool, err error) {
	l, err := files.Open(ctx)
	if err != nil {
		return false, err
	}
	defer l.Close()
	var latest atomic.Int64
	stop := files.Stderr.Show(func() string { return "checked " + term.Count(latest.Load(), "event") })
	report, err := check.Files(ctx, l.inputs, latest.Store)
	stop()
	if err != nil {
		return false, err
	}
	_, err = io.WriteString(stdout, report.String())
	return report.Rejected > 0, err
}

// Progress describes how far publishing has come. Any goroutine may call it.
func (l *Loader) Progress() string {
	latest := l.latest.Load()
	if latest == nil {
		return "waiting for input"
	}
	if latest.Searched > 0 {
		return "looking for where to resume: read the last " + term.Count(latest.Searched, "message")
	}
	line := "published " + term.Count(latest.Sent, "event")
	if latest.Skipped > 0 {
		line += ", skipped " + term.Number(latest.Skipped)
	}
	if latest.TotalBytes > 0 {
		line += fmt.Sprintf(", %d%% of the input", 100*latest.Bytes/latest.TotalBytes)
	}
	return line
}
