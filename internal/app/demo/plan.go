package demo

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	orders = 10_000
	// spread is how far apart, counted in orders, the events of one order may be sent.
	spread = 300
)

// plan is the demo's input, which is the same on every run.
type plan struct {
	sales    []sale
	messages []*nats.Msg
	// early counts the payments sent before their order, and repeats the messages sent a second time.
	early, repeats int64
}

func newPlan(now time.Time) plan {
	type slot struct {
		at  float64
		msg *nats.Msg
	}
	var (
		p      plan
		slots  []slot
		random = rand.New(rand.NewPCG(1, 2))
	)
	for i := range orders {
		s := newSale(random, fmt.Sprintf("o%05d", i+1), now)
		p.sales = append(p.sales, s)
		orderAt := float64(i) + spread*random.Float64()/2
		for n, msg := range s.messages() {
			at := orderAt
			if n > 0 {
				at = float64(i) + spread*random.Float64()
			}
			if at < orderAt {
				p.early++
			}
			slots = append(slots, slot{at, msg})
			if random.IntN(50) == 0 {
				p.repeats++
				slots = append(slots, slot{at + spread*random.Float64(), &nats.Msg{Subject: msg.Subject, Data: msg.Data}})
			}
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.at, b.at) })
	for _, slot := range slots {
		p.messages = append(p.messages, slot.msg)
	}
	return p
}

func (p plan) totals() totals {
	t := totals{orders: map[string]orderTotal{}, read: int64(len(p.messages)), repeats: p.repeats}
	for _, s := range p.sales {
		t.orders[s.id] = orderTotal{int64(len(s.payments)), s.paid()}
	}
	return t
}
