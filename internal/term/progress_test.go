package term

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyLongWorkIsLogged(t *testing.T) {
	for span, want := range map[time.Duration]string{
		4 * time.Second:  "",
		20 * time.Second: "busy (5s)\nbusy (15s)\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			stop := New(&out).Show(func() string { return "busy" })
			time.Sleep(span)
			stop()
			if out.String() != want {
				t.Errorf("after %s: got %q, want %q", span, &out, want)
			}
		})
	}
}

func TestTheLiveLineFitsTheTerminalAndMakesWayForMessages(t *testing.T) {
	var out strings.Builder
	meter := &Meter{out: &out, columns: func() int { return 6 }}
	meter.draw("too long")
	meter.draw("ok")
	fmt.Fprintln(meter, "note")
	if want := "\rtoo l\rok   \r     \rnote\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
