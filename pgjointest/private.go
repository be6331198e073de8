package pgjointest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// privateStreams lets tests of one definition share a server, where no two streams may take the same subject. It puts a prefix before
// each stream's name and each published subject. The stream takes the prefix off again, so the joins see the usual subjects.
type privateStreams struct {
	jetstream.JetStream
	prefix string
	// declared is by the names in the definition. It does not change once the worker runs.
	declared map[string]session.Stream
}

func (p *privateStreams) privateName(stream string) string { return p.prefix + "_" + stream }

func (p *privateStreams) privateSubject(stream, subject string) string {
	return p.privateName(stream) + "." + subject
}

func (p *privateStreams) create(ctx context.Context, sources []definition.Source) error {
	p.declared = map[string]session.Stream{}
	for name, stream := range session.Streams(sources) {
		if err := p.add(ctx, name, stream); err != nil {
			return err
		}
	}
	return nil
}

func (p *privateStreams) add(ctx context.Context, name string, stream session.Stream) error {
	all := p.privateSubject(name, ">")
	_, err := conn.CreateStream(ctx, p.JetStream, jetstream.StreamConfig{
		Name: p.privateName(name), Subjects: []string{all},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: all, Destination: ">"},
	})
	if err != nil {
		return fmt.Errorf("create a stream for %s: %w", name, err)
	}
	p.declared[name] = stream
	return nil
}

// redirectFeed changes the subject in the catalog, since a worker publishes a feed on the bare connection.
func (p *privateStreams) redirectFeed(ctx context.Context, pool *pgxpool.Pool, join procedures.Entry) error {
	name, subject := feedStream(join), join.Spec.Publish.Subject
	if err := p.add(ctx, name, session.Stream{Subjects: []string{subject}}); err != nil {
		return err
	}
	return conn.Exec(ctx, pool, "UPDATE pgjoin._joins SET spec = jsonb_set(spec, '{publish,subject}', to_jsonb($2::text)) WHERE name = $1",
		join.Name, p.privateSubject(name, subject))
}

func (p *privateStreams) close(ctx context.Context) (err error) {
	for name := range p.declared {
		if failure := p.DeleteStream(ctx, p.privateName(name)); failure != nil {
			err = errors.Join(err, fmt.Errorf("delete the stream for %s: %w", name, failure))
		}
	}
	return err
}

// Stream also takes a private name, since the server answers with those.
func (p *privateStreams) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	name = strings.TrimPrefix(name, p.privateName(""))
	stream, err := p.JetStream.Stream(ctx, p.privateName(name))
	if err != nil {
		return nil, err
	}
	private := privateStream{stream, p.declared[name]}
	private.disguise(stream.CachedInfo())
	return private, nil
}

// privateStream describes itself as the stream in the definition, which a worker checks.
type privateStream struct {
	jetstream.Stream
	declared session.Stream
}

func (s privateStream) Info(ctx context.Context, opts ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := s.Stream.Info(ctx, opts...)
	if err == nil {
		s.disguise(info)
		s.disguise(s.CachedInfo())
	}
	return info, err
}

func (s privateStream) disguise(info *jetstream.StreamInfo) {
	info.Config.Subjects, info.Config.SubjectTransform = s.declared.Subjects, nil
	if mapping := s.declared.Split.Mapping(); mapping.From != "" {
		info.Config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: mapping.From, Destination: mapping.To}
	}
}

// route gives a copy of a message with its private subject.
func (p *privateStreams) route(msg *nats.Msg) (*nats.Msg, error) {
	var known []string
	for name, stream := range p.declared {
		if slices.ContainsFunc(stream.Subjects, func(filter string) bool { return definition.Covers(filter, msg.Subject) }) {
			return &nats.Msg{Subject: p.privateSubject(name, mark(msg.Subject, stream.Split)), Header: msg.Header, Data: msg.Data}, nil
		}
		known = append(known, stream.Subjects...)
	}
	slices.Sort(known)
	return nil, fmt.Errorf("%w: none takes the subject %s, only %s; for streams of your own, start with WithOwnNATS",
		jetstream.ErrNoStreamResponse, msg.Subject, strings.Join(known, ", "))
}

// mark does the work of a split source's subject transform, since a stream can have only one.
func mark(subject string, source definition.Source) string {
	if source.Split.Count == 0 || !definition.Covers(source.Mapping().From, subject) {
		return subject
	}
	tokens := strings.Split(subject, ".")
	tokens[source.Split.Token-1] = "_"
	return definition.Marked(strconv.Itoa(conn.BucketOf(subject, source.Split.Token)), []string{strings.Join(tokens, ".")})[0]
}

func (p *privateStreams) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	msg, err := p.route(msg)
	if err != nil {
		return nil, err
	}
	return p.JetStream.PublishMsg(ctx, msg, opts...)
}

func (p *privateStreams) PublishMsgAsync(msg *nats.Msg, opts ...jetstream.PublishOpt) (jetstream.PubAckFuture, error) {
	msg, err := p.route(msg)
	if err != nil {
		return nil, err
	}
	return p.JetStream.PublishMsgAsync(msg, opts...)
}

func (p *privateStreams) Publish(ctx context.Context, subject string, body []byte, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	return p.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: body}, opts...)
}

func (p *privateStreams) PublishAsync(subject string, body []byte, opts ...jetstream.PublishOpt) (jetstream.PubAckFuture, error) {
	return p.PublishMsgAsync(&nats.Msg{Subject: subject, Data: body}, opts...)
}
