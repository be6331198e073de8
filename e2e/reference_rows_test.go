package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
)

// pricesYAML joins each sale with a price. The entries are added to the join.
func pricesYAML(entries ...string) string {
	return `
events:
  sale: {id: t, time: t, fields: {sku: text, t: bigint}}
  price: {id: t, time: t, fields: {sku: text, t: bigint, cents: bigint}}
joins:
  j:
    left: sale
    right: price
    how: left
    key: sku
    select: {t: l.t, cents: r.cents}
    ` + strings.Join(entries, "\n    ")
}

func sale(t int) event { return event{"sale", fmt.Sprintf(`{"sku":"a","t":%d}`, t)} }

func price(t, cents int) event {
	return event{"price", fmt.Sprintf(`{"sku":"a","t":%d,"cents":%d}`, t, cents)}
}

const pricedSales = "SELECT t, cents FROM j.results ORDER BY t"

func TestAnOldPriceLastsForATTLAfterItIsSuperseded(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, pricesYAML("kind: asof", "ttl: {state: 1h}"))
	p.add(0, price(0, 100)).add(5*time.Hour, price(50, 120)).sweepAt(5*time.Hour + time.Minute)
	p.add(5*time.Hour+59*time.Minute, sale(48)).add(6*time.Hour, sale(49), sale(51)).play()
	p.Expect(pricedSales, "48|100\n49|\n51|120")
	p.sweepAt(8 * time.Hour)
	p.Expect("SELECT (_fields).cents FROM j._price_rows", "120")
}

func TestDeletingTheLatestPriceBringsBackAnOldOneThatItHasJustSuperseded(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, pricesYAML("kind: latest", "ttl: {state: 1h}"))
	p.add(0, price(0, 100)).add(5*time.Hour, price(50, 120), price(50, 120).with(`"_op":"delete"`), sale(60)).play()
	p.Expect(pricedSales, "60|100")
}

func TestADelayLetsNoRowPassAnOlderOneOfAQuietSide(t *testing.T) {
	t.Parallel()
	const asof, latest = "kind: asof\n    revise: false", "kind: latest"
	for name, c := range map[string]struct {
		kind   string
		events []event
		want   string
	}{
		"asof, quiet prices":   {asof, []event{price(0, 100), price(50, 120), sale(100), sale(200)}, "100|120\n200|120"},
		"asof, the same time":  {asof, []event{price(0, 100), sale(50), price(50, 120), sale(200)}, "50|120\n200|120"},
		"latest, quiet prices": {latest, []event{price(0, 100), price(50, 120), sale(100), sale(200)}, "100|120\n200|120"},
		"latest, quiet sales":  {latest, []event{sale(100), price(98, 100), price(150, 120), price(300, 140)}, "100|100"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlayer(t, pricesYAML(c.kind, "delay: 5"))
			p.add(0, c.events...).playWith(ingest.LogOptions{Until: logStart, Final: true}, p.joins...)
			p.Expect(pricedSales, c.want)
		})
	}
}
