package bench

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strings"
)

var (
	//go:embed orders.yaml
	ordersDefinition string
	//go:embed orders.sql
	ordersQuery string

	orderJob = job{name: "orders", definition: ordersDefinition, generate: generateOrders, query: ordersQuery}
	// intoJob has the same totals kept in a table, and is checked by that.
	intoJob = job{
		name: orderJob.name, definition: ordersDefinition + "        into: {table: public.order_totals, key: [order_id]}\n",
		query: strings.Replace(ordersQuery, "bench.order_totals", "public.order_totals", 1),
	}
)

const (
	maxPayments = 3
	// maxReach keeps a payment within 50,000 events of its order, with room for places that several events share.
	maxReach = 49_000
)

// generateOrders sends orders with 1 to 3 payments each, a fifth of the payments ahead of their order.
// It holds only the events within reach of the newest order.
func generateOrders(load Load, send sendFunc) (totals, error) {
	count, random := load.Events, rand.New(rand.NewPCG(load.Seed, 0))
	// A short backlog gets a short reach, or it would fall apart into a run of payments and a run of orders.
	reach := min(maxReach, count/20+1)
	want := totals{"orders": 0, "payments": 0, "cents": 0, "checksum": 0, "pending": 0}
	var queue schedule[message]
	for made := 0; made < count; {
		payments := paymentCount(random, count-made)
		idStart := random.Uint64()
		orderID := fmt.Sprintf("%016x%016x", idStart, random.Uint64())
		var due int64
		for range payments {
			cents := randomCents(random)
			due += cents
			offset := 1 + random.IntN(reach)
			if random.IntN(5) == 0 {
				offset = -offset
			}
			queue.add(made+offset, paymentMessage(randomID(random), orderID, "", cents, made+max(offset, -offset)))
		}
		queue.add(made, orderMessage(orderID, randomID(random), due, made))

		want["orders"]++
		want["payments"] += int64(payments)
		want["cents"] += due
		want["checksum"] += int64(idStart>>48) * (due + int64(payments))

		made += 1 + payments
		if err := queue.sendBefore(made-reach, send); err != nil {
			return nil, err
		}
	}
	return want, queue.sendBefore(count+reach, send)
}

// paymentCount never leaves a single event over, which would be an order without a payment.
func paymentCount(random *rand.Rand, eventsLeft int) int {
	if eventsLeft <= 1+maxPayments {
		return eventsLeft - 1
	}
	return min(1+random.IntN(maxPayments), eventsLeft-3)
}

// generateShippedOrders makes every fourth event the shipment of an earlier order.
func generateShippedOrders(load Load, send sendFunc) (totals, error) {
	const oneIn, ordersBack = 4, 5000
	shipments, sent := load.Events/oneIn, 0
	orders := []string{""}
	load.Events -= shipments
	return generateOrders(load, func(m message) error {
		if m.event == orderEvent {
			orders = append(orders[max(0, len(orders)-ordersBack):], orderIDOf(m))
		}
		err := send(m)
		if sent++; err != nil || sent%(oneIn-1) != 0 || shipments == 0 {
			return err
		}
		shipments--
		return send(message{"shipment", fmt.Appendf(nil, `{"order_id":"%s","shipped_at":"%s"}`, orders[0], timeAt(sent))})
	})
}
