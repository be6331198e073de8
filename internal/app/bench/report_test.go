package bench

import (
	"slices"
	"testing"
	"time"
)

func TestMedianIsTheMiddleRunWithTheHighestMemory(t *testing.T) {
	got := median([]Measurement{{Seconds: 9, PeakMemory: 70}, {Seconds: 1, PeakMemory: 50}, {Seconds: 2, Rate: 5, PeakMemory: 60}})
	if got.Seconds != 2 || got.Rate != 5 || got.PeakMemory != 70 || !slices.Equal(got.RunSeconds, []float64{9, 1, 2}) {
		t.Errorf("got %+v", got)
	}
}

func TestLatencyTakesRanksWithinARunAndMediansAcrossRuns(t *testing.T) {
	var delays []time.Duration
	for millis := 200; millis > 0; millis-- {
		delays = append(delays, time.Duration(millis)*time.Millisecond)
	}
	if got := newDelays(delays, delays[:1]); got != (Delays{Timed: 200, P50: 100, P99: 198, Max: 200, SendP99: 1}) {
		t.Errorf("got %+v", got)
	}
	joined := []Delays{{P50: 4, P99: 90}, {P50: 9, P99: 12}, {P50: 2, P99: 10}}
	bare := []Delays{{P50: 1, P99: 4}, {P50: 2, P99: 3}, {P50: 3, P99: 5}}
	if r := newLatencyReport(Options{}, joined, bare, Machine{}); r.P50Ratio != 2 || r.P99Ratio != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestSoakComparesItsLastTwoThirds(t *testing.T) {
	var r SoakReport
	for _, figure := range []float64{100, 100, 2, 4, 8, 6} {
		r.Samples = append(r.Samples, Sample{TableBytes: figure, Lag: figure})
	}
	err := r.compareThirds()
	if err != nil || r.SecondThird != (Sample{TableBytes: 3, Lag: 4}) || r.LastThird != (Sample{TableBytes: 7, Lag: 8}) {
		t.Errorf("got %+v and %+v, %v", r.SecondThird, r.LastThird, err)
	}
}
