package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

// refuseUnfitStreams looks at the streams that exist already.
func (s *Session) refuseUnfitStreams(ctx context.Context) error {
	for _, source := range s.opts.Definition.Sources {
		stream, err := s.JetStream.Stream(ctx, source.Stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return fmt.Errorf("look up stream %s: %w", source.Stream, err)
		}
		if state := stream.CachedInfo().State; !s.opts.resumable() && (state.LastSeq > 0 || state.Consumers > 0) {
			return fmt.Errorf("stream %s at %s is in use (messages: %d, consumers: %d), and this command would mix its "+
				"events with the stream's: leave out --nats-url, or add to the stream with `pgjoin publish`",
				source.Stream, conn.Redact(s.NATSURL), state.Msgs, state.Consumers)
		}
		// A private stream differs only if the definition has changed, which resume reports.
		if err := conn.CheckMapping(stream.CachedInfo().Config, source); err != nil && s.opts.NATSURL != "" {
			return err
		}
	}
	return nil
}

func (s *Session) installedJoins(ctx context.Context) ([]procedures.Entry, error) {
	entries, err := procedures.Catalog(ctx, s.Pool)
	if errors.Is(err, migrations.ErrSchemaVersion) {
		return nil, nil // Installing brings the schema up to date, or says why it cannot.
	}
	return entries, err
}

// refuseTakenSchemas comes before the migration, which would fail only after adding pgjoin's own schema.
func (s *Session) refuseTakenSchemas(ctx context.Context) error {
	for _, join := range s.opts.Definition.Joins {
		var taken bool
		err := s.Pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", join.Name).Scan(&taken)
		if err != nil {
			return err
		}
		if taken {
			return fmt.Errorf("the database already has a schema named %s, and a join needs its own: rename the join", join.Name)
		}
	}
	return nil
}
