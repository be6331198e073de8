package demo

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/internal/term"
)

var customers = []string{
	"amara", "bruno", "chen", "dara", "emeka", "farah", "goran", "hana", "ines", "jun", "kofi", "lena",
}

// cents is an amount of money.
type cents int64

func (c cents) decimal() string { return fmt.Sprintf("%d.%02d", c/100, c%100) }
func (c cents) String() string  { return fmt.Sprintf("%s.%02d", term.Number(int64(c/100)), c%100) }

// sale is an order and its payments, as the orders example declares them.
type sale struct {
	id, customer string
	amount       cents
	payments     []cents
	at           time.Time
}

// newSale makes an order that is paid in one to three parts or, one time in ten, not at all.
func newSale(random *rand.Rand, id string, at time.Time) sale {
	s := sale{id: id, customer: customers[random.IntN(len(customers))], amount: 500 + cents(random.IntN(20_000)), at: at}
	if random.IntN(10) == 0 {
		return s
	}
	due := s.amount
	for parts := 1 + random.IntN(3); parts > 1; parts-- {
		part := due/4 + cents(random.Int64N(int64(due/4)))
		s.payments, due = append(s.payments, part), due-part
	}
	s.payments = append(s.payments, due)
	return s
}

func (s sale) paid() (total cents) {
	for _, payment := range s.payments {
		total += payment
	}
	return total
}

// messages returns the order, then its payments.
func (s sale) messages() []*nats.Msg {
	at := s.at.UTC().Format(time.RFC3339)
	messages := []*nats.Msg{{Subject: "events.order", Data: fmt.Appendf(nil,
		`{"type":"order","order_id":%q,"customer_id":%q,"amount":%s,"placed_at":%q}`, s.id, s.customer, s.amount.decimal(), at)}}
	for i, amount := range s.payments {
		messages = append(messages, &nats.Msg{Subject: "events.payment", Data: fmt.Appendf(nil,
			`{"type":"payment","payment_id":"%s-p%d","order_id":%q,"amount":%s,"paid_at":%q}`, s.id, i+1, s.id, amount.decimal(), at)})
	}
	return messages
}
