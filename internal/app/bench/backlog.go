package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/publish"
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
	_, err := s.js.CreateStream(context.WithoutCancel(ctx), jetstream.StreamConfig{
		Name: b.stream, Subjects: []string{b.stream + ".>"}, Storage: jetstream.FileStorage, MaxAge: maxAge,
	})
	if err != nil {
		return backlog{}, fmt.Errorf("create stream %s: %w", b.stream, err)
	}
	s.undo = append(s.undo, func() error { return s.deleteStream(b.stream) })
	return b, nil
}

// publish fills a new stream.
func (s *servers) publish(ctx context.Context, j job, load Load) (backlog, error) {
	b, err := s.newStream(ctx, load.Events, 0)
	if err != nil {
		return backlog{}, err
	}
	s.log.Info("publishing", "job", j.name, "events", b.events)
	var sent atomic.Int64
	defer s.stderr.Show(func() string { return fmt.Sprintf("published %d of %d", sent.Load(), b.events) })()
	sender := publish.NewSender(s.js)
	b.totals, err = j.generate(load, func(m message) error {
		sent.Add(1)
		return sender.Send(ctx, &nats.Msg{Subject: b.stream + "." + m.event, Data: m.body})
	})
	if err != nil {
		return backlog{}, err
	}
	return b, sender.Flush(ctx)
}

func (s *servers) deleteStream(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	if err := s.js.DeleteStream(ctx, name); err != nil {
		return fmt.Errorf("delete stream %s: %w", name, err)
	}
	return nil
}

// sources is the part of a definition file that reads the backlog.
func (b backlog) sources() string {
	return fmt.Sprintf("\nsources:\n  backlog: {stream: %[1]s, subjects: [%[1]s.>]}\n", b.stream)
}
