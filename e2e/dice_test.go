package e2e

import "pgregory.net/rapid"

// dice draws the small choices that definitions and logs are made of.
type dice struct {
	*rapid.T
	seed int
}

// between is built from coin tosses, since rapid's numbers favour the ends of their range.
func (d dice) between(low, high int) int {
	toss := 0
	for range 10 {
		if toss *= 2; rapid.Bool().Draw(d.T, "toss") {
			toss++
		}
	}
	return low + toss%(high-low+1)
}

func (d dice) oneIn(n int) bool { return d.between(1, n) == 1 }

func pick[T any](d dice, from ...T) T { return from[d.between(0, len(from)-1)] }

// cycle lets consecutive seeds take consecutive choices, so that a short run misses none. Each round starts at
// another place, which keeps two lists of one length from moving in step for ever.
func cycle[T any](d dice, drift int, from ...T) T {
	return from[(d.seed+drift*(d.seed/len(from)))%len(from)]
}
