package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
)

var byDefault definition.TypeFrom

func TestEveryLineIsSentAndTheBadOnesAreNamed(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{})
	lines := []string{`{"type": "order", "k": 1}`, `{"type":"payment","k":1,"v":"five"}`, `{"type":"refund"}`, `oops`}
	opts := stdin(append([]string{""}, lines...)...)
	var problems, places []string
	var last Progress
	opts.Rejected = func(p Problem) { problems = append(problems, p.String()) }
	opts.Sent = func(stream string, seq uint64, place Place) { places = append(places, fmt.Sprint(stream, seq, place)) }
	opts.Progress = func(p Progress) { last = p }

	summary, err := publishFiles(t.Context(), f.js, f.definition(byDefault, ">"), []string{"-"}, opts)
	if err != nil || summary != (Summary{Sent: 4, Rejected: 3}) || last.Summary != summary || last.Bytes == 0 {
		t.Fatalf("got %+v, %+v, %v", summary, last, err)
	}
	if want := []string{
		`stdin:3: invalid: payment.v: "five" is not a number`,
		`stdin:4: unknown_type: "refund" is not a declared event; expected one of: order, payment`,
		`stdin:5: invalid: the message is not JSON from byte 1: oops`,
	}; !slices.Equal(problems, want) {
		t.Errorf("problems %q", problems)
	}
	stored := messages(t, f.stream)
	for i, token := range []string{"order", "payment", "_", "_"} {
		if msg := stored[i]; msg.Subject != f.name+"."+token || string(msg.Data) != lines[i] || len(msg.Header) > 0 {
			t.Errorf("message %d is %s %v %s", i+1, msg.Subject, msg.Header, msg.Data)
		}
		if want := fmt.Sprint(f.name, i+1, Place{File: "stdin", Line: i + 2}); places[i] != want {
			t.Errorf("Sent got %s, want %s", places[i], want)
		}
	}
}

func TestTheWorkerFindsTheTypeWhateverTheSubjects(t *testing.T) {
	for _, c := range []struct {
		from    definition.TypeFrom
		filters []string
		want    string
	}{
		{byDefault, []string{"*.*"}, "payment._"},
		{byDefault, []string{"order.>", "payment.>"}, "payment.payment"},
		{byDefault, []string{"*.order", "*.payment"}, "payment.payment"},
		{byDefault, []string{"all"}, "all"},
		{byDefault, []string{"order"}, "order"},
		{definition.TypeFrom{Token: 4}, []string{">"}, "_._.payment"},
		{definition.TypeFrom{Header: "Kind"}, []string{"*"}, "_"},
		{definition.TypeFrom{Path: "meta.kind"}, []string{">"}, "payment"},
	} {
		f := newFixture(t, jetstream.StreamConfig{})
		def := f.definition(c.from, c.filters...)
		if _, err := publishFiles(t.Context(), f.js, def, []string{"payment=-"}, stdin(`{"k":1}`)); err != nil {
			t.Fatal(err)
		}
		summary, err := publishFiles(t.Context(), f.js, def, []string{"-"}, stdin(`{"type":"refund","k":1}`, `{"k":1}`))
		if err != nil || summary.Rejected != 2 {
			t.Errorf("%v: unknown types give %+v, %v", c, summary, err)
		}
		spec := procedures.Spec(def.Joins[0])
		d, err := decode.New(spec, spec.Lanes[0])
		testenv.Must(t, err)
		msg := messages(t, f.stream)[0]
		result := d.Decode(catalog.Message{Subject: msg.Subject, Header: msg.Header, Body: msg.Data})
		if msg.Subject != f.name+"."+c.want || result.Rejection != nil || result.Event.Input != 1 {
			t.Errorf("%v: subject %s gives %+v, %v", c, msg.Subject, result.Event, result.Rejection)
		}
	}
}

func TestAKeysEventsShareALane(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{})
	var lines []string
	for k := range 20 {
		lines = append(lines, fmt.Sprintf(`{"type":"order","k":%d}`, k), fmt.Sprintf(`{"type":"payment","k":"%d.0"}`, k))
	}
	if _, err := publishFiles(t.Context(), f.js, f.definition(byDefault, "*.0", "*.1", "*.2"), []string{"-"}, stdin(lines...)); err != nil {
		t.Fatal(err)
	}
	used := map[string]bool{}
	for pair := range slices.Chunk(messages(t, f.stream), 2) {
		lane := tokenAt(pair[0].Subject, 3)
		if used[lane] = true; tokenAt(pair[1].Subject, 3) != lane {
			t.Errorf("one key went to %s and %s", pair[0].Subject, pair[1].Subject)
		}
	}
	if len(used) != 3 {
		t.Errorf("lanes used: %v", used)
	}
}

func TestARowTooLargeForTheStreamIsCounted(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{MaxMsgSize: 1000})
	padded := func(size int) string { return `{"k":1` + strings.Repeat(" ", size-len(`{"k":1}`)) + `}` }
	summary, err := publishFiles(t.Context(), f.js, f.definition(byDefault, ">"), []string{"order=-"},
		stdin(padded(1000), padded(1001), padded(3<<20), padded(10)))
	if err != nil || summary != (Summary{Sent: 4, Rejected: 2}) {
		t.Fatalf("got %+v, %v", summary, err)
	}
	if cause := messages(t, f.stream)[1].Header.Get(decode.ErrorHeader); !strings.Contains(cause, "1000 bytes") {
		t.Errorf("the cause is %q", cause)
	}
}

func TestNothingIsSentWhenALaterFileLacksAColumn(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{})
	path := filepath.Join(t.TempDir(), "payments.csv")
	testenv.Must(t, os.WriteFile(path, []byte("k,amount\n1,2\n"), 0o600))
	_, err := publishFiles(t.Context(), f.js, f.definition(byDefault, ">"), []string{"order=-", "payment=" + path}, stdin(`{"k":1}`))
	if err == nil || len(messages(t, f.stream)) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestAFullStreamStopsAtTheLineItRefused(t *testing.T) {
	f := newFixture(t, jetstream.StreamConfig{MaxMsgs: 2, Discard: jetstream.DiscardNew})
	summary, err := publishFiles(t.Context(), f.js, f.definition(byDefault, ">"), []string{"order=-"},
		stdin(slices.Repeat([]string{`{"k":1}`}, 5)...))
	if err == nil || !strings.HasPrefix(err.Error(), "stdin:3: ") || summary.Sent != 2 {
		t.Errorf("got %+v, %v", summary, err)
	}
}

func TestWithoutADefinitionEventsGoToTheDefaultStream(t *testing.T) {
	// The default stream's name is fixed, so this test cannot share a server.
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	})
	testenv.Must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(30 * time.Second) {
		t.Fatal("the server did not start")
	}
	js := testenv.JetStream(t, s.ClientURL())

	summary, err := publishFiles(t.Context(), js, nil, []string{"-"}, stdin(`{"type":"order"}`, `{"type":"a b.>"}`, `{}`, `[1]`))
	if err != nil || summary != (Summary{Sent: 4, Rejected: 1}) {
		t.Fatalf("got %+v, %v", summary, err)
	}
	stream, err := js.Stream(t.Context(), "PGJOIN")
	testenv.Must(t, err)
	var subjects []string
	for _, msg := range messages(t, stream) {
		subjects = append(subjects, msg.Subject)
	}
	if want := []string{"events.order", "events._", "events._", "events._"}; !slices.Equal(subjects, want) {
		t.Errorf("subjects %q", subjects)
	}
}
