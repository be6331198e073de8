package api

import (
	"bytes"
	"strings"
	"testing"
)

func TestAPostedNaNReachesTheDecoderAsItWasWritten(t *testing.T) {
	events, err := readEvents(strings.NewReader(`[ {"a": NaN, "b": [-Infinity]} , {"a": "NaN"} ]`), 100)
	if got := string(bytes.Join(events, []byte("|"))); err != nil || got != `{"a": NaN, "b": [-Infinity]}|{"a":"NaN"}` {
		t.Errorf("got %s, %v", got, err)
	}
}
