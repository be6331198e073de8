package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFirstSplitKeepsOrderWhateverTheTokenHeld(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	const keys = 300
	pay := func(amount int, token func(key string) string) {
		var events []event
		for i := range keys {
			key := fmt.Sprint("o", i)
			events = append(events, order(key, "c").under(token(key)), payment("p", key, amount).under(token(key)))
		}
		s.publish(events...)
	}
	s.deploy(shopYAML)
	pay(1, func(string) string { return "_" })
	pay(2, func(string) string { return "eu.web" })
	pay(3, func(string) string { return "eu" })
	s.drain()
	s.deploy(inLanes(shopYAML, 4))
	pay(4, func(key string) string { return key })
	s.repairAfter("rebuild", "j")
	pay(5, func(key string) string { return key })
	s.Run("rebuild", "j")
	s.drain()
	s.Expect("SELECT paid, count(*) FROM j.results GROUP BY 1", fmt.Sprint("5|", keys))
	s.Expect("SELECT read FROM pgjoin.ledger", fmt.Sprint(10*keys))
	s.expectOutput(true, s.stream+" (part 3 of 4), ", "status")
}

func TestARebuildRefusesFiltersOnTheTokenThatLanesErased(t *testing.T) {
	t.Parallel()
	s := inTwoLanes(t, shopYAML)
	s.publish(order("o", "c").under("eu"), payment("p", "o", 1).under("eu"))
	s.drain()
	for _, subjects := range []string{"[$STREAM.*.eu]", "[$STREAM.>], lanes: [$STREAM.*.eu, $STREAM.*.us]"} {
		s.deploy(strings.Replace(shopYAML, "[$STREAM.>]", subjects, 1))
		s.expectOutput(false, "stored 2 of its messages with _", "rebuild", "j")
		s.transform(s.stream, "", "")
	}
	s.Expect(paymentsSQL, "p=1")
	s.Run("rebuild", "j", "--force")
	s.Expect("SELECT count(*) FROM j.results", "0")
}
