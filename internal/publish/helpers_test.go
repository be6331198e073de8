package publish

import (
	"context"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/input"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a stream of the test's own, whose subjects start with its name.
type fixture struct {
	js     jetstream.JetStream
	name   string
	stream jetstream.Stream
}

func newFixture(t *testing.T, config jetstream.StreamConfig) fixture {
	t.Helper()
	f := fixture{js: testenv.JetStream(t, testenv.NATS(t)), name: testenv.Name(t)}
	config.Name = f.name
	f.stream = testenv.Stream(t, f.js, config)
	return f
}

// definition joins orders and payments. Each lane has one filter, given without the stream's name.
func (f fixture) definition(from definition.TypeFrom, filters ...string) *definition.File {
	source := definition.Source{Name: "shop", Stream: f.name, TypeFrom: from, Events: []string{"order", "payment"}}
	for _, filter := range filters {
		source.Subjects = append(source.Subjects, f.name+"."+filter)
		source.Lanes = append(source.Lanes, []string{f.name + "." + filter})
	}
	side := func(name string) definition.Side {
		return definition.Side{Key: []string{"k"}, Event: definition.Event{Name: name, Source: "shop",
			Fields: []definition.Field{{Name: "k", Type: definition.Bigint}, {Name: "v", Type: definition.Numeric}}}}
	}
	join := definition.Join{Name: "j", Kind: definition.OneToMany, How: definition.Inner, Partitions: 8,
		Left: side("order"), Right: side("payment"), Sources: []definition.Source{source}}
	return &definition.File{
		Sources: join.Sources,
		Events:  []definition.Event{join.Left.Event, join.Right.Event},
		Joins:   []definition.Join{join},
	}
}

func messages(t *testing.T, stream jetstream.Stream) []*jetstream.RawStreamMsg {
	t.Helper()
	info, err := stream.Info(t.Context())
	testenv.Must(t, err)
	all := make([]*jetstream.RawStreamMsg, info.State.LastSeq)
	for i := range all {
		if all[i], err = stream.GetMsg(t.Context(), uint64(i+1)); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// options are those of a test's publishing, with the text of its standard input.
type options struct {
	Options
	stdin, decimalMark string
}

func stdin(lines ...string) options { return options{stdin: strings.Join(lines, "\n")} }

func publishFiles(ctx context.Context, js jetstream.JetStream, def *definition.File, args []string, opts options) (Summary, error) {
	inputs, err := open(ctx, args, input.Options{Definition: def, Stdin: strings.NewReader(opts.stdin), DecimalMark: opts.decimalMark})
	if err != nil {
		return Summary{}, err
	}
	defer inputs.Close()
	return inputs.Publish(ctx, js, opts.Options)
}

func open(ctx context.Context, args []string, opts input.Options) (*Inputs, error) {
	opts.LeavePipes = true
	reader, err := input.Open(ctx, args, opts)
	return &Inputs{reader, opts.Definition}, err
}
