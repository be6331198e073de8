package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish"
)

// CheckTraffic fails unless the definition reads the events that Traffic sends.
func CheckTraffic(def *definition.File) error {
	example, err := examples.Orders()
	if err != nil {
		return err
	}
	for _, want := range example.Events {
		if !slices.ContainsFunc(def.Events, func(e definition.Event) bool {
			return e.Name == want.Name && e.Source == want.Source && slices.Contains(e.ID, want.ID[0])
		}) {
			return errors.New("--traffic sends the orders and payments of the orders example, which this definition " +
				"does not declare: leave it out, and send your own events with `pgjoin publish`")
		}
	}
	return nil
}

// Traffic publishes example orders and payments, out of order, until ctx ends. It outlasts an outage of NATS.
func Traffic(ctx context.Context, js jetstream.JetStream, perSecond float64, log *slog.Logger) error {
	def, err := examples.Orders()
	if err != nil {
		return err
	}
	if _, err := conn.EnsureStream(ctx, js, def.Sources[0]); err != nil {
		return err
	}
	log.Info("sending example orders and payments", "stream", def.Sources[0].Stream, "per_second", perSecond)

	var (
		random  = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
		run     = random.Uint32() // keeps ids apart from those of other runs
		limiter = newLimiter(perSecond)
		warning = rate.Sometimes{Interval: 10 * time.Second}
		sender  = publish.NewSender(js)
		// Events are drawn at random from about two seconds' worth, so some payments overtake their orders.
		window  = int(min(max(2*perSecond, 8), 10_000))
		waiting []*nats.Msg
		sales   int
	)
	for limiter.Wait(ctx) == nil {
		for len(waiting) < window {
			sales++
			waiting = append(waiting, newSale(random, fmt.Sprintf("%08x-%d", run, sales), time.Now()).messages()...)
		}
		drawn, last := random.IntN(len(waiting)), len(waiting)-1
		msg := waiting[drawn]
		waiting[drawn], waiting = waiting[last], waiting[:last]
		if err := sender.Send(ctx, msg); err != nil && ctx.Err() == nil {
			warning.Do(func() { log.Warn("example events are not being stored", "error", err) })
		}
	}
	return nil
}

// newLimiter lets a sender make up for oversleeping by a twentieth of a second.
func newLimiter(perSecond float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(perSecond), 1+int(perSecond/20))
}
