package publish

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/input"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const shortWindow = 100 * time.Millisecond

func file(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "events.jsonl")
	testenv.Must(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

func (f fixture) sends(t *testing.T, mode Mode, want Summary, inputs ...string) {
	t.Helper()
	opts := stdin(`{"type":"order","k":1}`)
	opts.Mode = mode
	if got, err := publishFiles(t.Context(), f.js, f.definition(byDefault, ">"), inputs, opts); err != nil || got != want {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAFileIsKnownByItsBytesAndItsEvent(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{})
	const row = `{"k":1}`
	path := file(t, row, row)
	f.sends(t, Resume, Summary{Sent: 3}, "order="+path, "-")
	f.sends(t, Resume, Summary{Sent: 1, Skipped: 2}, "order="+file(t, row, row), "-")
	f.sends(t, Resume, Summary{Sent: 4, Skipped: 2}, "payment="+path, "order="+path, "order="+path)
	f.sends(t, Resume, Summary{Sent: 3}, "order="+file(t, row, row, row))
	f.sends(t, Again, Summary{Sent: 2}, "order="+path)
	f.sends(t, Resume, Summary{Skipped: 2}, "order="+path)

	// NATS still remembers the ids of purged messages.
	testenv.Must(t, f.stream.Purge(t.Context()))
	f.sends(t, Resume, Summary{Sent: 2}, "order="+path)
}

func TestResumingFillsTheGapThatARefusalLeft(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{Duplicates: shortWindow})
	lines := make([]string, 3*windowMessages)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"type":"order","k":%d}`, i)
	}
	gap := windowMessages + 5
	lines[gap] += strings.Repeat(" ", 2000)
	path := file(t, lines...)

	// The limit comes after the publisher has read the stream's settings, so NATS refuses that one message.
	config := f.stream.CachedInfo().Config
	limit := func(size int32) {
		config.MaxMsgSize = size
		if _, err := f.js.UpdateStream(t.Context(), config); err != nil {
			t.Fatal(err)
		}
	}
	inputs, err := open(t.Context(), []string{path}, input.Options{Definition: f.definition(byDefault, ">")})
	testenv.Must(t, err)
	defer inputs.Close()
	p, err := inputs.publisher(t.Context(), f.js, Options{Mode: Resume})
	testenv.Must(t, err)
	p.fingerprints, err = inputs.Fingerprints(t.Context())
	testenv.Must(t, err)
	for i := range gap + 10 {
		r, err := p.next(t.Context())
		testenv.Must(t, err)
		if i == 0 {
			limit(1000)
		}
		ack, err := f.js.PublishMsg(t.Context(), r.msg)
		if (err != nil) != (i == gap) {
			t.Fatalf("record %d: %v", i, err)
		}
		if i < gap {
			p.stored(ack, r)
		}
	}
	limit(-1)
	time.Sleep(3 * shortWindow)

	f.sends(t, Resume, Summary{Sent: int64(len(lines) - gap - 9), Skipped: int64(gap + 9), Reordered: 1}, path)
	f.sends(t, Resume, Summary{Skipped: int64(len(lines))}, path)
	var bodies []string
	for _, msg := range messages(t, f.stream) {
		bodies = append(bodies, string(msg.Data))
	}
	if slices.Sort(bodies); !slices.Equal(bodies, slices.Sorted(slices.Values(lines))) {
		t.Errorf("the stream's %d bodies are not the file's %d lines", len(bodies), len(lines))
	}
}

func TestAnInterruptedRepeatResumesOnEachStream(t *testing.T) {
	orders := newFixture(t, jetstream.StreamConfig{Duplicates: shortWindow})
	payments := newFixture(t, jetstream.StreamConfig{Duplicates: shortWindow})
	def, err := definition.Parse("joins.yaml", fmt.Appendf(nil, `
sources: {a: {stream: %[1]s, subjects: %[1]s.>}, b: {stream: %[2]s, subjects: %[2]s.>}}
events: {order: {source: a, fields: {k: bigint}}, payment: {source: b, fields: {k: bigint}}}
joins: {j: {kind: equi, left: order, right: payment, key: k}}`, orders.name, payments.name))
	testenv.Must(t, err)
	const each = 2 * windowMessages
	inputs := []string{file(t, slices.Repeat([]string{`{"type":"order","k":1}`, `{"type":"payment","k":1}`}, each)...)}
	if _, err := publishFiles(t.Context(), orders.js, def, inputs, options{Options: Options{Mode: Resume}}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := publishFiles(ctx, orders.js, def, inputs, options{Options: Options{Mode: Again, Sent: func(string, uint64, Place) { cancel() }}}); err == nil {
		t.Fatal("the interruption went unnoticed")
	}
	time.Sleep(3 * shortWindow)
	if got, err := publishFiles(t.Context(), orders.js, def, inputs, options{Options: Options{Mode: Resume}}); err != nil || got.Skipped == 0 {
		t.Fatalf("got %+v, %v", got, err)
	}
	for _, f := range []fixture{orders, payments} {
		if info, err := f.stream.Info(t.Context()); err != nil || info.State.Msgs != 2*each {
			t.Errorf("got %+v, %v", info.State, err)
		}
	}
}

func TestACorrectedDecimalMarkSendsAgainOnlyTheFilesThatItChanges(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{})
	table := filepath.Join(t.TempDir(), "orders.csv")
	testenv.Must(t, os.WriteFile(table, []byte("k;v\n1;1.250\n"), 0o600))
	inputs := []string{"order=" + table, "order=" + file(t, `{"k":2}`)}
	for i, want := range []Summary{{Sent: 2}, {Sent: 1, Skipped: 1}, {Skipped: 2}} {
		opts := options{Options: Options{Mode: Resume}, decimalMark: []string{".", ",", ","}[i]}
		if got, err := publishFiles(t.Context(), f.js, f.definition(byDefault, ">"), inputs, opts); err != nil || got != want {
			t.Fatalf("attempt %d: got %+v, %v; want %+v", i, got, err, want)
		}
	}
}
