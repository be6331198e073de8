package conn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// EnsureStream is FindStream, but also refuses a stream that does not make a split source's lanes.
func EnsureStream(ctx context.Context, js jetstream.JetStream, source definition.Source) (jetstream.Stream, error) {
	stream, err := FindStream(ctx, js, source, source.Mapping())
	if err == nil && source.Split.Count > 0 {
		err = CheckMapping(stream.CachedInfo().Config, source)
	}
	return stream, err
}

// FindStream returns a source's stream. Only the default source's is created when missing, with the mapping: the storage,
// replicas and limits of a declared one are its owner's to choose. The error then wraps jetstream.ErrStreamNotFound.
func FindStream(ctx context.Context, js jetstream.JetStream, source definition.Source, mapping definition.Mapping) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, source.Stream)
	switch {
	case err == nil:
		return stream, nil
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return nil, fmt.Errorf("look up stream %s: %w; is nats-server running with --jetstream?", source.Stream, err)
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("look up stream %s: %w", source.Stream, err)
	case !source.Implicit:
		return nil, fmt.Errorf("source %s reads stream %s: %w; correct its `stream`, or create it with "+
			"`nats stream add %s --subjects '%s'%s --storage file --retention limits --defaults`",
			source.Name, source.Stream, jetstream.ErrStreamNotFound, source.Stream, strings.Join(source.Subjects, ","),
			transformFlags(mapping))
	}

	config := jetstream.StreamConfig{
		Name:      source.Stream,
		Subjects:  source.Subjects,
		Storage:   jetstream.FileStorage,
		Retention: jetstream.LimitsPolicy,
	}
	if mapping.From != "" {
		config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: mapping.From, Destination: mapping.To}
	}
	stream, err = js.CreateStream(ctx, config)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		// Someone else created it since the look-up.
		stream, err = js.Stream(ctx, source.Stream)
	}
	if err != nil {
		return nil, fmt.Errorf("create stream %s for %s: %w", source.Stream, strings.Join(source.Subjects, ", "), err)
	}
	return stream, nil
}
