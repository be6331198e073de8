package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/term"
)

type orderTotal struct {
	payments int64
	paid     cents
}

// totals are computed once from the input and read once from Postgres.
type totals struct {
	orders                 map[string]orderTotal
	read, repeats, waiting int64
}

func readTotals(ctx context.Context, pool *pgxpool.Pool) (totals, error) {
	t := totals{orders: map[string]orderTotal{}}
	var (
		id    string
		order orderTotal
	)
	rows, _ := pool.Query(ctx, "SELECT order_id, payments, (100 * coalesce(paid, 0))::bigint FROM order_payments.order_totals")
	_, err := pgx.ForEachRow(rows, []any{&id, &order.payments, (*int64)(&order.paid)}, func() error {
		if _, twice := t.orders[id]; twice {
			return fmt.Errorf("order %s has two rows in order_payments.order_totals", id)
		}
		t.orders[id] = order
		return nil
	})
	if err != nil {
		return t, err
	}
	err = pool.QueryRow(ctx, "SELECT read, duplicate, (SELECT count(*) FROM order_payments.pending WHERE event = 'payment') FROM pgjoin.ledger").
		Scan(&t.read, &t.repeats, &t.waiting)
	return t, err
}

var figureNames = [...]string{"events", "repeats dropped", "orders", "unpaid orders", "payments", "payments waiting", "amount paid"}

func (t totals) figures() [len(figureNames)]string {
	var all orderTotal
	var unpaid int64
	for _, order := range t.orders {
		all.payments += order.payments
		all.paid += order.paid
		if order.payments == 0 {
			unpaid++
		}
	}
	n := term.Number
	return [...]string{n(t.read), n(t.repeats), n(int64(len(t.orders))), n(unpaid), n(all.payments), n(t.waiting), all.paid.String()}
}

// compare prints the two side by side, and fails unless they agree on every order.
func compare(out io.Writer, want, got totals) error {
	const row = "   %-18s%16s%16s\n"
	wanted, found := want.figures(), got.figures()
	fmt.Fprintf(out, row, "", "from the input", "in Postgres")
	for i, name := range figureNames {
		fmt.Fprintf(out, row, name, wanted[i], found[i])
	}
	if wanted != found || !maps.Equal(want.orders, got.orders) {
		return errors.New("the totals in Postgres differ from those of the input")
	}
	fmt.Fprint(out, "\ntotals match\n")
	return nil
}
