package bench

import (
	_ "embed"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

//go:embed nexmark.yaml
var nexmarkQueries []byte

const nexmarkEvents = `events:
  person: {id: id, fields: {id: bigint, name: text, city: text, state: text, date_time: timestamptz, extra: text}}
  auction:
    id: id
    fields: {id: bigint, item_name: text, initial_bid: bigint, reserve: bigint, date_time: timestamptz, expires: timestamptz,
             seller: bigint, category: bigint, extra: text}
  bid: {fields: {auction: bigint, bidder: bigint, price: bigint, channel: text, date_time: timestamptz, extra: text}}
`

// Nexmark has people, auctions and bids as 1 : 3 : 46, with so many bytes of values each.
const (
	nexmarkRound, auctionsInRound       = 50, 3
	personBytes, auctionBytes, bidBytes = 200, 500, 100
	// A hot person or auction stays so for this many new ones.
	hotSpell = 100
	// The others are picked among so many of the newest.
	activePeople, openAuctions = 1000, 100
	// No two events have one time, so no query has a tie.
	nexmarkStep = 100 * time.Microsecond
)

// generateNexmark leaves the totals to PostgreSQL.
func generateNexmark(load Load, send sendFunc) (totals, error) {
	random := rand.New(rand.NewPCG(load.Seed, 0))
	word := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = 'a' + byte(random.IntN(26))
		}
		return string(letters)
	}
	choose := func(options string) string {
		all := strings.Split(options, ",")
		return all[random.IntN(len(all))]
	}
	// pick may name one of the next few, which are yet to be announced.
	pick := func(newest, active int, hotShare float64) int {
		if random.Float64() < hotShare {
			return newest / hotSpell * hotSpell
		}
		return newest + 10 - random.IntN(min(newest+1, active)+10)
	}
	price := func() int { return int(100 * math.Pow(10, 6*random.Float64())) }
	at := func(n int) string { return firstOrderAt.Add(time.Duration(n) * nexmarkStep).Format(time.RFC3339Nano) }

	for n := range load.Events {
		person, place := n/nexmarkRound, n%nexmarkRound
		auction := person*auctionsInRound + min(place, auctionsInRound) - 1
		var m message
		switch {
		case place == 0:
			m = message{"person", fmt.Appendf(nil, `{"id":%d,"name":"%s %s","city":"%s","state":"%s","date_time":"%s","extra":"%s"}`,
				person, word(6), word(7), word(9), choose("AZ,CA,ID,OR,WA,WY"), at(n), word(personBytes-41))}
		case place <= auctionsInRound:
			lasts := 1 + random.IntN(2*openAuctions*nexmarkRound/auctionsInRound)
			m = message{"auction", fmt.Appendf(nil,
				`{"id":%d,"item_name":"%s","initial_bid":%d,"reserve":%d,"date_time":"%s","expires":"%s","seller":%d,"category":%d,"extra":"%s"}`,
				auction, word(20), price(), price(), at(n), at(n+lasts), pick(person, activePeople, 0.75), 10+random.IntN(5), word(auctionBytes-76))}
		default:
			m = message{"bid", fmt.Appendf(nil, `{"auction":%d,"bidder":%d,"price":%d,"channel":"%s","date_time":"%s","extra":"%s"}`,
				pick(auction, openAuctions, 0.5), pick(person, activePeople, 0.75), price(), choose("search,social,mobile,direct"), at(n), word(bidBytes-38))}
		}
		if err := send(m); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
