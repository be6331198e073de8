package pgjointest

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/procedures"
)

// JetStream is for testing your own producers and subscribers. After publishing, call Sync. A feed that goes to NATS is in the stream
// JOIN_CHANGES, in capitals.
//
// On a shared server, only its Stream method and those that publish reach the test's streams by the names and subjects in the
// definition. For anything else, such as a bucket or a stream of your own, start with [WithOwnNATS].
func (e *Env) JetStream() jetstream.JetStream {
	e.lentNATS = true
	return e.js
}

// NATSURL is the address of the server that [WithOwnNATS] has started, for code that opens its own connection.
func (e *Env) NATSURL() string {
	e.t.Helper()
	if e.lentNATS = true; !e.options.ownNATS {
		e.must(errors.New("on a shared server the test's subjects are private; to connect to NATS yourself, start with WithOwnNATS"))
	}
	return e.options.natsURL
}

func feedStream(join procedures.Entry) string { return strings.ToUpper(join.Name) + "_CHANGES" }

// openStreams takes the sources from the joins if there is no definition.
func (e *Env) openStreams(prefix string, def *definition.File) error {
	ctx, cancel := e.context()
	defer cancel()
	joins, err := procedures.Catalog(ctx, e.workerPool)
	if err != nil {
		return err
	}
	if len(joins) == 0 {
		return errors.New("the migrations create no join")
	}
	if def == nil {
		def = publish.SourcesOf(joins)
	}
	if len(def.Sources) == 0 {
		// The joins read only tables, and a producer needs a source even to say so.
		def.Sources = []definition.Source{definition.DefaultSource()}
	}
	if e.options.ownNATS {
		err = e.openOwnServer(ctx, def.Sources, joins)
	} else {
		err = e.openSharedServer(ctx, prefix, def.Sources, joins)
	}
	if err != nil {
		return err
	}
	if e.producer, err = publish.NewProducer(e.js, def, joins); err == nil {
		e.producer.FillBuckets()
	}
	return err
}

func (e *Env) connect() (err error) {
	if e.js, err = conn.JetStream(e.options.natsURL); err == nil {
		e.t.Cleanup(e.js.Conn().Close)
	}
	return err
}

func (e *Env) openOwnServer(ctx context.Context, sources []definition.Source, joins []procedures.Entry) error {
	server, err := stack.StartNATS(stack.NATSOptions{})
	if err != nil {
		return err
	}
	e.cleanUp(func(context.Context) error { return server.Stop() })
	e.options.natsURL = server.URL()
	if err := e.connect(); err != nil {
		return err
	}
	for _, join := range joins {
		if feed := join.Spec.Publish; feed != nil {
			config := jetstream.StreamConfig{Name: feedStream(join), Subjects: []string{feed.Subject}}
			// Joins that publish to one subject share the first one's stream.
			if _, err := e.js.StreamNameBySubject(ctx, feed.Subject); err == nil {
				continue
			}
			if _, err := e.js.CreateStream(ctx, config); err != nil {
				return err
			}
		}
	}
	return session.CreateStreams(ctx, e.js, sources)
}

func (e *Env) openSharedServer(ctx context.Context, prefix string, sources []definition.Source, joins []procedures.Entry) error {
	if err := e.connect(); err != nil {
		return err
	}
	private := &privateStreams{JetStream: e.js, prefix: prefix}
	e.js = private
	e.cleanUp(private.close)
	err := private.create(ctx, sources)
	for _, join := range joins {
		if join.Spec.Publish != nil && err == nil {
			err = private.redirectFeed(ctx, e.workerPool, join)
		}
	}
	return err
}
