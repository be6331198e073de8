package decode

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

var batches = map[string]string{
	` [{"v": 1}, 7, {"v": "x"}, [{"v": 3}], {"v": 2}] `: `1 | the message is not a JSON object: 7 | "x" is not a number | the message is not a JSON object: [{"v": 3}] | 2`,
	"{\"v\": 1}\r\n\r\n{\"v\": 2}\n":                    "1 | 2",
	"{\"v\": \n{\"v\": 2}":                              `the message is not JSON, or is cut short: {"v": | 2`,
	"[1]\n{\"v\": 2}":                                   "the message is not a JSON object: [1] | 2",
	"{\n\"w\": [\n{\"v\": 1}\n],\n\"v\": 2}\n":          "2",
	"[\n{\"v\": 1}\n]":                                  "1",
	"{\n  \"w\": {\"v\": 1}\n":                          "the message is not JSON, or is cut short…",
	`[{"v": 1}, {"v"`:                                   "the message is not JSON, or is cut short…",
	"[\n{\"v\": 1},\n{\"v\": 2}\n":                      "the message is not JSON, or is cut short…",
	`[]`:                                                "ignored",
}

func TestArraysAndJSONLinesAreSeveralEvents(t *testing.T) {
	d := newDecoder(t, specOf(t, "", "fields: {v: bigint}"))
	for body, want := range batches {
		expectRead(t, d, message("events.e", body), want)
	}
	expectRead(t, d, message("events.x", `[{"type": "e", "v": 1}, {"type": "f"}]`), `1 | "f" is not a declared event…`)
	expectRead(t, d, message("events.e", "["+strings.Repeat("{},", maxElements)+"{}]"), "the message holds more than 100000 events")

	cloud := newDecoder(t, specOf(t, "envelope: cloudevents", "fields: {v: bigint}"))
	const event = `{"specversion": "1.0", "type": "e", "data": {"v": 1}}`
	expectRead(t, cloud, message("events.x", "["+event+","+event+"]", "Content-Type", "application/cloudevents-batch+json"), "1 | 1")
}

func TestASourceNamesTheArrayThatHoldsItsEvents(t *testing.T) {
	d := newDecoder(t, specOf(t, "split: page.records, type_from: {path: $.kind}", "fields: {v: bigint, shop: {type: text, from: $.page.shop}}"))
	whole := message("events.x", `{"page": {"records": [{"v": 1}, {"v": 2}], "shop": "a"}, "kind": "e"}`)
	expectRead(t, d, whole, `1 "a" | 2 "a"`)
	expectRead(t, d, message("events.x", `{"kind": "e", "page": {"records": [{"v": 3}]}}`), "3 null")
	expectRead(t, d, message("events.x", `{"kind": "e", "page": {"records": null}}`), "the message has no array at `page.records`…")
	expectRead(t, d, message("events.x", `{"v": 4}`, EventHeader, "e"), "4 null")

	second := d.Split(whole)[1]
	letter := catalog.Message{Subject: second.Subject, Header: second.StoredHeader(), Body: second.Body}
	letter.RestoreElement()
	expectRead(t, d, letter, `2 "a"`)
}

// FuzzSplit holds the splitter to encoding/json, and makes sure that it loses no line.
func FuzzSplit(f *testing.F) {
	for body := range batches {
		f.Add([]byte(body))
	}
	plain := newDecoder(f, specOf(f, "", "fields: {v: {type: jsonb, from: v.w}}"))
	wrapped := newDecoder(f, specOf(f, "split: r", "fields: {v: {type: jsonb, from: $.v}}"))
	f.Fuzz(func(t *testing.T, body []byte) {
		msg, inside := message("events.e", string(body)), message("events.e", `{"v": 1, "r": `+string(body)+`}`)
		readAll(plain, msg)
		readAll(wrapped, inside)
		same := func(element catalog.Message, want json.RawMessage) bool { return bytes.Equal(element.Body, want) }
		var want []json.RawMessage
		switch got := plain.Split(msg); {
		case bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) >= maxDepth:
		case json.Valid(body):
			_ = json.Unmarshal(body, &want) // Only an array has elements.
			if !slices.EqualFunc(got, want, same) || !slices.EqualFunc(wrapped.Split(inside), want, same) {
				t.Fatalf("got %d elements, where encoding/json has %q", len(got), want)
			}
		case got != nil && new(scanner).scanValue(bytes.TrimSpace(body), nil) != nil:
			for line := range bytes.Lines(body) {
				if line = bytes.TrimSpace(line); len(line) > 0 {
					want = append(want, line)
				}
			}
			if !slices.EqualFunc(got, want, same) {
				t.Fatalf("got %d elements of the lines %q", len(got), want)
			}
		}
	})
}
