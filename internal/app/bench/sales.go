package bench

import "math/rand/v2"

const (
	// saleMillis lies between sales, and a payment follows its order by less than half of it. So a window of 5 ms
	// finds one partner, however many sales a key has.
	saleMillis = 10
	// One event in lateOneIn arrives up to maxLateness places late. Neither depends on the backlog's length, so
	// that long and short backlogs can be compared.
	lateOneIn   = 10
	maxLateness = 1000

	resultsTotal = "results"
)

// sales generates the backlog of every kind: orders with one payment each, in mild disorder.
type sales struct {
	// byOrder makes the order the key, in place of the customer. A key that returns then brings two more payments,
	// since a second order would correct the first or multiply its results.
	byOrder bool
	pairing func() pairing
}

// saleEvent is a message with what a pairing needs to know of it.
type saleEvent struct {
	message
	key   int
	cents int64
	// orderCents is the amount of the order that a payment was made for.
	orderCents int64
}

// pairing takes events in order of arrival, and gives the amounts in the result that one makes, if it does.
type pairing func(saleEvent) (orderCents, paymentCents int64, ok bool)

func (g sales) generate(load Load, send sendFunc) (totals, error) {
	want := totals{resultsTotal: 0, "cents": 0, "checksum": 0}
	pair := g.pairing()
	sendAndCount := func(e saleEvent) error {
		if order, payment, ok := pair(e); ok {
			want[resultsTotal]++
			want["cents"] += payment
			// The product shows a payment that is joined to the wrong order.
			want["checksum"] += order * payment
		}
		return send(e.message)
	}

	random := rand.New(rand.NewPCG(load.Seed, 0))
	var queue schedule[saleEvent]
	made := 0
	add := func(e saleEvent) {
		place := made
		if random.IntN(lateOneIn) == 0 {
			place += random.IntN(maxLateness)
		}
		queue.add(place, e)
		made++
	}
	// sharedOrders holds the amount of the one order of each key that can return.
	sharedOrders := map[int]int64{}
	for sale := 0; made < load.Events; sale++ {
		key, shared := load.key(sale, random)
		orderID, customerID := randomID(random), stableID(load.Seed, key)
		payer := customerID
		if g.byOrder {
			const ordersPerCustomer = 4
			orderID, customerID, payer = customerID, stableID(load.Seed+1, key/ordersPerCustomer), ""
		}
		payments := 2
		orderCents, known := sharedOrders[key]
		if !known {
			payments, orderCents = 1, centsOfOrder(orderID)
			add(saleEvent{message: orderMessage(orderID, customerID, orderCents, sale*saleMillis), key: key, cents: orderCents})
			if g.byOrder && shared {
				sharedOrders[key] = orderCents
			}
		}
		for range min(payments, load.Events-made) {
			cents, millis := randomCents(random), sale*saleMillis+random.IntN(saleMillis/2)
			add(saleEvent{paymentMessage(randomID(random), orderID, payer, cents, millis), key, cents, orderCents})
		}
		if err := queue.sendBefore(made, sendAndCount); err != nil {
			return nil, err
		}
	}
	return want, queue.sendBefore(made+maxLateness, sendAndCount)
}

// key numbers the key of a sale, and says whether other sales can have it too. The hot key is 0.
func (l Load) key(sale int, random *rand.Rand) (key int, shared bool) {
	switch {
	case random.Float64() < l.Hot || l.Keys == 1:
		return 0, true
	case l.Keys == 0:
		return sale + 1, false
	case l.Hot > 0:
		return 1 + random.IntN(l.Keys-1), true
	}
	return random.IntN(l.Keys), true
}

// centsOfOrder follows from the id, so that a join which keeps no amounts can work out the checksum too.
func centsOfOrder(id string) int64 {
	return 256*int64(id[0]) + int64(id[1])
}

func stableID(seed uint64, number int) string {
	return randomID(rand.New(rand.NewPCG(seed, uint64(number)+1)))
}

// ownOrder pairs each payment with the order that it was made for, whichever came first.
func ownOrder() pairing {
	return func(e saleEvent) (int64, int64, bool) { return e.orderCents, e.cents, e.event == paymentEvent }
}

// lastOrder pairs each payment with the order of its key that arrived last before it.
func lastOrder() pairing {
	last := map[int]int64{}
	return func(e saleEvent) (int64, int64, bool) {
		if e.event == orderEvent {
			last[e.key] = e.cents
			return 0, 0, false
		}
		order, ok := last[e.key]
		return order, e.cents, ok
	}
}

// firstUnused pairs each event with the longest-waiting one of the other type and the same key.
func firstUnused() pairing {
	waiting := map[int][]saleEvent{}
	return func(e saleEvent) (int64, int64, bool) {
		queue := waiting[e.key]
		if len(queue) == 0 || queue[0].event == e.event {
			waiting[e.key] = append(queue, e)
			return 0, 0, false
		}
		if waiting[e.key] = queue[1:]; len(queue) == 1 {
			delete(waiting, e.key)
		}
		if e.event == orderEvent {
			return e.cents, queue[0].cents, true
		}
		return queue[0].cents, e.cents, true
	}
}
