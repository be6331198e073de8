package bench

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// backlog is a stream that holds a job's events and nothing else. Its subjects are <stream>.<event>.
type backlog struct {
	stream string
	events int
	totals totals
}

// newStream makes an empty stream, which lasts until the servers are closed, or the current scope.
// With a maxAge of 0 it keeps every message.
func (s *servers) newStream(ctx context.Context, events int, maxAge time.Duration) (backlog, error) {
	b := backlog{stream: newName(), events: events}
	// An interruption must not leave it unknown whether there is a stream to delete.
	_, err := conn.CreateStream(context.WithoutCancel(ctx), s.js, jetstream.StreamConfig{
		Name: b.stream, Subjects: []string{b.stream + ".>"}, Storage: jetstream.FileStorage, MaxAge: maxAge,
	})
	if err != nil {
		return backlog{}, fmt.Errorf("create stream %s: %w", b.stream, err)
	}
	s.undo = append(s.undo, func() error { return s.deleteStream(b.stream) })
	return b, nil
}

// publish fills a new stream, as fast as it can.
func (s *servers) publish(ctx context.Context, j job, load Load) (backlog, error) {
	b, err := s.newStream(ctx, load.Events, 0)
	if err != nil {
		return backlog{}, err
	}
	s.Log.Info("publishing", "job", j.name, "events", b.events)
	var sent atomic.Int64
	defer s.Stderr.Show(func() string { return fmt.Sprintf("published %d of %d", sent.Load(), b.events) })()
	b.totals, err = s.publishAt(ctx, b, j, load, math.Inf(1), func(message, time.Time) bool {
		sent.Add(1)
		return true
	})
	return b, err
}

func (s *servers) deleteStream(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	if err := s.js.DeleteStream(ctx, name); err != nil {
		return fmt.Errorf("delete stream %s: %w", name, err)
	}
	return nil
}

// follow reads the stream from its start, for a baseline. The caller stops the result.
func (b backlog) follow(ctx context.Context, js jetstream.JetStream) (jetstream.MessagesContext, error) {
	stream, err := js.Stream(ctx, b.stream)
	if err != nil {
		return nil, fmt.Errorf("look up stream %s: %w", b.stream, err)
	}
	consumer, err := conn.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{InactiveThreshold: 5 * time.Minute})
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(conn.BatchSize(consumer, floorPrefetch)))
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", b.stream, err)
	}
	return messages, nil
}

// sources is the part of a definition file that reads the backlog.
func (b backlog) sources() string {
	return fmt.Sprintf("\nsources:\n  backlog: {stream: %[1]s, subjects: [%[1]s.>]}\n", b.stream)
}
