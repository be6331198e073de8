package bench

import (
	"encoding/json"
	"hash/crc32"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestOrderBacklogHasTheStatedShape(t *testing.T) {
	const count = 30_000
	orderPlaces, paymentPlaces := map[string]int{}, map[string][]int{}
	place := 0
	want, err := generateOrders(Load{Events: count, Seed: 1}, func(m message) error {
		var e floorEvent
		err := json.Unmarshal(m.body, &e)
		if m.event == "order" {
			orderPlaces[e.OrderID] = place
		} else {
			paymentPlaces[e.OrderID] = append(paymentPlaces[e.OrderID], place)
		}
		place++
		return err
	})
	testenv.Must(t, err)
	var payments, early, farthest int
	for id, orderPlace := range orderPlaces {
		if n := len(paymentPlaces[id]); n < 1 || n > maxPayments {
			t.Fatalf("order %s has %d payments", id, n)
		}
		for _, paymentPlace := range paymentPlaces[id] {
			payments++
			farthest = max(farthest, paymentPlace-orderPlace, orderPlace-paymentPlace)
			if paymentPlace < orderPlace {
				early++
			}
		}
	}
	if want["orders"] != int64(len(orderPlaces)) || want["payments"] != int64(payments) || len(orderPlaces)+payments != count {
		t.Errorf("sent %d orders and %d payments, with the totals %v", len(orderPlaces), payments, want)
	}
	if share := float64(early) / float64(payments); share < 0.19 || share > 0.21 {
		t.Errorf("%.3f of the payments are early, want a fifth", share)
	}
	if reach := count / 20; farthest < reach*9/10 || farthest > reach*11/10 {
		t.Errorf("the farthest payment is %d events from its order, want about %d", farthest, reach)
	}
}

func TestOrderBacklogHasExactlyTheEventsAskedFor(t *testing.T) {
	for count := minEvents; count < 100; count++ {
		sent := 0
		if _, err := generateOrders(Load{Events: count, Seed: uint64(count)}, func(message) error { sent++; return nil }); err != nil {
			t.Fatal(err)
		}
		if sent != count {
			t.Errorf("sent %d events, want %d", sent, count)
		}
	}
}

func TestSeedDecidesTheBacklog(t *testing.T) {
	digest := func(seed uint64) uint32 {
		hash := crc32.NewIEEE()
		_, err := generateOrders(Load{Events: 500, Seed: seed}, func(m message) error {
			_, err := hash.Write(m.body)
			return err
		})
		testenv.Must(t, err)
		return hash.Sum32()
	}
	if first, again, other := digest(1), digest(1), digest(2); first != again || first == other {
		t.Errorf("seeds 1, 1 and 2 gave the digests %x, %x and %x", first, again, other)
	}
}
