package decode

import (
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// warnsAfter decodes a body so many times, and checks that there is then one warning with those words, or none.
func warnsAfter(t *testing.T, d *Decoder, count int, body, want string) {
	t.Helper()
	for range count {
		d.Decode(message("events.e", body))
	}
	got := d.Warnings()
	if len(got) != min(len(want), 1) || want != "" && !strings.Contains(got[0].Text, want) {
		t.Errorf("after %d of %s: got %v, want %q", count, body, got, want)
	}
}

func TestAFieldIsMissedOnlyAfterALongerAbsenceThanIsUsualForIt(t *testing.T) {
	spec := valueSpec(definition.Text)
	spec.Inputs[0].Event.Fields[0].From, spec.Inputs[0].Routes[0].Key = []string{"a.b"}, nil
	const missed = `no recent "e" message has "a.b"`
	d := newDecoder(t, spec)
	warnsAfter(t, d, 200, `{"a":{"b":null}}`, "")
	warnsAfter(t, d, 200, `{"a":null}`, "")
	warnsAfter(t, d, 200, `{"_op":"delete"}`, "")
	warnsAfter(t, d, 99, `{}`, "")
	warnsAfter(t, d, 1, `{"a":{}}`, missed)

	next := newDecoder(t, spec)
	next.Resume(d.Watches())
	warnsAfter(t, next, 0, ``, missed)
	warnsAfter(t, next, 1, `{"a":{"b":1}}`, "")
	warnsAfter(t, next, 1999, `{}`, "")
	warnsAfter(t, next, 1, `{}`, missed)

	spec.Inputs[0].Event.Fields[0].From = []string{"b"}
	mended := newDecoder(t, spec)
	mended.Resume(next.Watches())
	warnsAfter(t, mended, 0, ``, "")
}

func TestDigitsBelowAMicrosecondAreWarnedOf(t *testing.T) {
	for _, c := range []struct{ format, exact, rounded string }{
		{"", `"2024-03-31T09:15:00.123456000Z"`, `"2024-03-31T09:15:00.1234561Z"`},
		{"", `"31 Mar 2024 09:15:00.5"`, `"31 Mar 2024 09:15:00.000000009"`},
		{"%F %T.%f", `"2024-03-31 09:15:00.1"`, `"2024-03-31 09:15:00.9999999"`},
		{"epoch_ns", `0`, `1711876500000001001`},
		{"epoch_s", `1711876500.1234560`, `1711876500.1234567`},
	} {
		spec := valueSpec(definition.Timestamptz)
		if spec.Inputs[0].Event.ID = []string{"v"}; c.format != "" {
			spec.Inputs[0].Event.Fields[0].Formats = []string{c.format}
		}
		const want = "e.v has digits below a microsecond, which are rounded away, so two events may get one id"
		d, exact := newDecoder(t, spec), `{"v":`+c.exact+`}`
		warnsAfter(t, d, 1, exact, "")
		d.Decode(valueMessage(c.rounded))
		warnsAfter(t, d, 500, exact, want)
		warnsAfter(t, d, 0, exact, "")
		warnsAfter(t, d, 1, `{"v":`+c.rounded+`}`, want)
		warnsAfter(t, d, 99, exact, want)
		warnsAfter(t, d, 1, exact, "")
	}
}

func TestAnEnvelopePathOfADeployedPlainSourceIsStillReadWithAWarning(t *testing.T) {
	spec := valueSpec(definition.Text)
	spec.Inputs[0].Event.Fields[0].From = []string{"$.id"}
	if got := keyOrDetail(t, spec, message("events.e", `{"id":1}`)); got != `{"v":"1"}` {
		t.Errorf("got %s", got)
	}
	warnsAfter(t, newDecoder(t, spec), 0, ``, `e.v is read from "$.id", but source s has no envelope`)
	warnsAfter(t, newDecoder(t, enveloped(spec, definition.CloudEvents)), 0, ``, "")
}
