package bench

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/examples"
)

const (
	allKinds = "all"

	// Where an order looks for payments, and where a payment looks up an order.
	orderFirst   = "left: order, right: payment, select: {order_id: l.order_id, payment_id: r.payment_id, due: l.amount, paid: r.amount}"
	paymentFirst = "left: payment, right: order, select: {order_id: r.order_id, payment_id: l.payment_id, due: r.amount, paid: l.amount}"
)

var (
	//go:embed kinds.yaml
	kindEvents string
	//go:embed kinds.sql
	kindQuery string
	//go:embed one_to_many.sql
	oneToManyQuery string
	//go:embed custom.sql
	customQuery string

	byOrder    = sales{byOrder: true, pairing: ownOrder}
	byCustomer = sales{pairing: ownOrder}

	kindJobs = []job{
		kindJob("equi", byOrder, "key: [order_id], "+orderFirst),
		{name: "one_to_many", definition: string(examples.OrdersYAML), generate: byOrder.generate, query: oneToManyQuery},
		kindJob("interval", byCustomer, "key: [customer_id], between: [0s, 5ms], "+orderFirst),
		kindJob("asof", byCustomer, "key: [customer_id], "+paymentFirst),
		kindJob("overlap", byCustomer, "key: [customer_id], "+
			strings.Replace(orderFirst, "left: order", "left: {event: order, lifetime: {length: 5ms}}", 1)),
		kindJob("once", sales{pairing: firstUnused}, "key: [customer_id], "+orderFirst),
		kindJob("latest", sales{pairing: lastOrder}, "key: [customer_id], "+paymentFirst),
		{
			name: "custom", definition: string(examples.CustomYAML), sqlFiles: map[string]string{"totals.sql": string(examples.CustomSQL)},
			generate: byOrder.generate, query: customQuery,
		},
	}
)

func kindJob(kind string, backlog sales, settings string) job {
	definition := fmt.Sprintf("%sjoins:\n  bench: {kind: %s, %s}\n", kindEvents, kind, settings)
	return job{name: kind, definition: definition, generate: backlog.generate, query: kindQuery}
}

// Kinds lists the kinds of join that can be measured.
func Kinds() []string {
	names := make([]string, len(kindJobs))
	for i, j := range kindJobs {
		names[i] = j.name
	}
	return names
}

// jobs gives each chosen kind's job once, or else the order job.
func (o Options) jobs() []job {
	if len(o.Kinds) == 0 {
		return []job{orderJob}
	}
	return slices.DeleteFunc(slices.Clone(kindJobs), func(j job) bool {
		return !slices.Contains(o.Kinds, j.name) && !slices.Contains(o.Kinds, allKinds)
	})
}
