package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

func sourceOf(join *procedures.Join, lane int) definition.Source {
	return join.Spec.SourceOf(join.Spec.Lanes[lane])
}

// streamOf names what a lane reads. No stream's name has a dot, so a feed's or a table's is never taken for one.
func streamOf(join *procedures.Join, lane int) string {
	if upstream := join.Spec.Lanes[lane].Upstream; upstream != "" {
		return upstream + ".changes"
	}
	if spec := join.Spec.Lanes[lane]; spec.Mirror != "" {
		return join.MirrorOf(spec).Table.String()
	}
	return sourceOf(join, lane).Stream
}

// openStream finds a source's stream, and refuses one that the lane cannot be read from.
func openStream(ctx context.Context, js jetstream.JetStream, source definition.Source, lane catalog.Lane) (jetstream.Stream, error) {
	if !isConnected(js) {
		return nil, errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := conn.FindStream(ctx, js, source, source.Mapping())
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
		return nil, permanentError{err}
	}
	if err != nil {
		return nil, err
	}
	if err := checkStream(stream.CachedInfo().Config, source, lane); err != nil {
		return nil, permanentError{err}
	}
	return stream, nil
}

func findLane(ctx context.Context, stream jetstream.Stream, source definition.Source, lane catalog.Lane) (conn.Lane, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return conn.FindLane(ctx, stream, source, lane)
}

func checkStream(config jetstream.StreamConfig, source definition.Source, lane catalog.Lane) error {
	if config.Retention != jetstream.LimitsPolicy {
		return fmt.Errorf("stream %[1]s has %[2]s retention, so reading would delete messages before they are safe in "+
			"Postgres; create a limits stream that sources from it (`nats stream add %[1]s_LOG --source %[1]s "+
			"--retention limits --defaults`) and name that one in the source",
			config.Name, strings.ToLower(config.Retention.String()))
	}
	if source.IsBucket() && config.MaxAge > 0 && config.SubjectDeleteMarkerTTL == 0 {
		return fmt.Errorf("the entries of bucket %s expire without a marker, so their rows would stay; "+
			"give it limit markers, which need NATS 2.11, or no TTL", source.Bucket())
	}
	if err := conn.CheckMapping(config, source); err != nil {
		return err
	}
	filters := lane.Subjects
	if source.Split.Count > 0 {
		// The transform is the source's own, so the stream has to take what producers publish.
		filters, config.SubjectTransform = source.KeyedSubjects(), nil
	}
	if !storesOwnSubjects(config) {
		return nil
	}
	for _, filter := range filters {
		if !slices.ContainsFunc(config.Subjects, func(subject string) bool { return definition.Overlaps(filter, subject) }) {
			return fmt.Errorf("stream %s takes %s, so it never holds a message on %s; correct the source's subjects "+
				"or the stream's (`nats stream edit %[1]s --subjects '%[4]s'`)",
				config.Name, strings.Join(config.Subjects, ", "), filter, strings.Join(widened(config.Subjects, source.Subjects), ","))
		}
	}
	return nil
}

// widened adds to a stream's subjects, and drops those that would overlap, which NATS refuses.
func widened(has, wanted []string) []string {
	var all []string
	for _, subject := range has {
		if !slices.ContainsFunc(wanted, func(filter string) bool { return definition.Covers(filter, subject) }) {
			all = append(all, subject)
		}
	}
	for _, filter := range wanted {
		if !slices.ContainsFunc(all, func(subject string) bool { return definition.Overlaps(filter, subject) }) {
			all = append(all, filter)
		}
	}
	return all
}

// storesOwnSubjects reports whether the stream's configuration lists all the subjects that it can hold.
func storesOwnSubjects(config jetstream.StreamConfig) bool {
	return !hasOrigins(config) && config.SubjectTransform == nil
}

// readsAll reports whether the filters pass every message of the stream.
func readsAll(config jetstream.StreamConfig, filters []string) bool {
	for _, subject := range config.Subjects {
		if !slices.ContainsFunc(filters, func(filter string) bool { return definition.Covers(filter, subject) }) {
			return false
		}
	}
	return storesOwnSubjects(config)
}

func streamInfo(ctx context.Context, stream jetstream.Stream, opts ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := stream.Info(ctx, opts...)
	if err != nil {
		return nil, fmt.Errorf("look at stream %s: %w", stream.CachedInfo().Config.Name, err)
	}
	if info.Cluster != nil && info.Config.Replicas > 1 && info.Cluster.Leader == "" {
		// A replica answers when there is no leader, and its older state would look like a rewind.
		return nil, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info, nil
}

// messageFrom gives the first message at or after seq on a filter, or nil.
func messageFrom(ctx context.Context, stream jetstream.Stream, seq uint64, filter string) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// This makes the client ask the leader. A direct get is answered by any replica or mirror, however far behind.
	stream.CachedInfo().Config.AllowDirect = false
	msg, err := stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(filter))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("get message %d of stream %s: %w", seq, stream.CachedInfo().Config.Name, err)
	}
	return msg, nil
}

// holdsAny reports whether the stream has a message on one of the filters with after < sequence <= upTo.
// A consumer's count of pending messages cannot answer that: it is often zero too early.
func holdsAny(ctx context.Context, stream jetstream.Stream, filters []string, after, upTo uint64) (bool, error) {
	if after >= upTo {
		return false, nil
	}
	for _, filter := range filters {
		msg, err := messageFrom(ctx, stream, after+1, filter)
		if err != nil {
			return false, err
		}
		if msg != nil && msg.Sequence <= upTo {
			return true, nil
		}
	}
	return false, nil
}

func isConnected(js jetstream.JetStream) bool { return js != nil && js.Conn().IsConnected() }
