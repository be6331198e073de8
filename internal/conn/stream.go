package conn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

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
		return nil, fmt.Errorf("look up stream %s: %w; is nats-server running with --jetstream? "+
			"If JetStream is beyond a leaf node, check --js-domain", source.Stream, err)
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("look up stream %s: %w", source.Stream, err)
	case source.IsBucket():
		return nil, fmt.Errorf("%s reads bucket %s: %w; correct its `bucket`, or create it with `nats kv add %[2]s`",
			source.Events[0], source.Bucket(), jetstream.ErrStreamNotFound)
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
	stream, err = CreateStream(ctx, js, config)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		// Someone else created it since the look-up.
		stream, err = js.Stream(ctx, source.Stream)
	}
	if err != nil {
		return nil, fmt.Errorf("create stream %s for %s: %w", source.Stream, strings.Join(source.Subjects, ", "), err)
	}
	return stream, nil
}

// CreateStream creates a stream on files. Where the account demands it, the stream gets more replicas or a size limit.
func CreateStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	const errCodeMaxBytesRequired, mostReplicas, defaultMaxBytes = 10113, 5, 1 << 30
	stream, err := js.CreateStream(ctx, config)
	if !hasCode(err, errCodeNoTier) && !hasCode(err, errCodeMaxBytesRequired) {
		return stream, err
	}
	account, infoErr := js.AccountInfo(ctx)
	if infoErr != nil {
		return nil, fmt.Errorf("%w; create the stream yourself, since the account's limits cannot be read: %w", err, infoErr)
	}
	tier := account.Tier
	for replicas := mostReplicas; replicas > 0; replicas-- {
		if allowed, ok := account.Tiers[fmt.Sprint("R", replicas)]; ok && allowed.Limits.MaxStore != 0 {
			tier, config.Replicas = allowed, replicas
		}
	}
	if limits := tier.Limits; limits.MaxBytesRequired {
		// A full stream refuses messages, where the default would drop old ones that may be unread.
		config.MaxBytes, config.Discard = defaultMaxBytes, jetstream.DiscardNew
		// The limit is reserved at once, so half of the free storage is left for other streams.
		for _, most := range []int64{limits.StoreMaxStreamBytes, (limits.MaxStore - int64(tier.ReservedStore)) / 2} {
			if most > 0 {
				config.MaxBytes = min(config.MaxBytes, most)
			}
		}
	}
	return js.CreateStream(ctx, config)
}

// Began gives the earliest time that a stream's history is known to reach back to. Its Created alone may be later: a
// mirror's messages keep their origin's times, and up to NATS 2.14.5 a restart, an edit and another restart move
// Created to the time of the first restart.
func Began(info *jetstream.StreamInfo) time.Time {
	oldest := info.State.FirstTime
	if info.State.Msgs == 0 {
		oldest = info.State.LastTime
	}
	// A time that the server has forgotten is Go's zero or Unix's.
	if oldest.Unix() > 0 && oldest.Before(info.Created) {
		return oldest
	}
	return info.Created
}
