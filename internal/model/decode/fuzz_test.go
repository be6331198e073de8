package decode

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// FuzzDecode holds the scanner to encoding/json's idea of JSON, and events and rejections to what Postgres can store.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"v":1.5e3}`, `{"v":"2024-02-29 23:59:60.1234567+05:30"}`, `{"v":{"a":["\ud83d\ude00",-0,true]}}`, ` { } `,
		`{"v":"0e05c002-7e31-a0a9-cf10-74ec1b95c8da"}`, `{"v":01}`, `{"v":1,}`, `{"v":"\x"}`, `{"v":[1 2]}`, `{"v":nul}`,
		`{"v":1.}`, `{"v":-}`, "{\"v\":\"\t\"}", `{"v" 1}`, `{"v":"\u12"}`, `{"v":[}]`, `{"v":"a`, "{}\x00", `{"v":1,"_op":7}`,
		`{"v":[NaN,-inf,"nan\u0000"]}`, `{"v":+Infinity}`, `{"v":nano}`,
	} {
		f.Add([]byte(seed))
	}
	for _, seed := range []string{
		`{"v":"Sun, 31 Mar 2024 9:15 PM +0200 (CEST)"}`, `{"v":"2024-W13-7T09:15Z"}`, `{"v":"31/3/24 105"}`, `{"v":-62135596800.5}`,
		`{"a":{"b":["9999 365"]},"c":"23:59:60.5 EST"}`, `{"specversion":"1.0","type":"x.e","data_base64":"eyJ2IjoxfQ=="}`,
		`{"specversion":"1.0","type":"e","data":"{\"v\":[1]}"}`, change("u", "e", `{"v":1}`, `{"v":{"scale":2,"value":"/w=="}}`),
		change("d", "e", `{"v":0,"w":1}`, "null"), withSchema(decimalSchema, `"MDk="`),
		withSchema(`"name":"io.debezium.time.MicroTimestamp"`, `-1`), withSchema(`"name":"io.debezium.data.Json"`, `"[1]"`),
	} {
		f.Add([]byte(seed))
	}
	postgres := newOracle(f)
	specs := fuzzedSpecs()
	var decoders []*Decoder
	for _, spec := range specs {
		decoders = append(decoders, newDecoder(f, spec))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var s scanner
		err := s.scanObject(body, &member{})
		standard := body
		if err == nil {
			standard = standardJSON(body)
		}
		isObject := json.Valid(standard) && bytes.HasPrefix(bytes.TrimSpace(body), []byte("{"))
		if !s.tooDeep && (err == nil) != isObject {
			t.Fatalf("the scanner says %v, but encoding/json %v", err, isObject)
		}
		var batch pgconn.Batch
		sent := map[string]bool{}
		send := func(typ string, value []byte, format int16) {
			if !sent[string(value)] {
				sent[string(value)] = true
				batch.ExecParams("SELECT $1::"+typ+"::text", [][]byte{value}, nil, []int16{format}, nil)
			}
		}
		for i, d := range decoders {
			record := "holds_" + postgresTypes[specs[i].Inputs[0].Event.Fields[0].Type].name
			result := d.Decode(message("events.e", string(body)))
			if r := result.Rejection; r != nil {
				if text := r.Event + r.Detail; !utf8.ValidString(text) || strings.Contains(text, "\x00") {
					t.Fatalf("unstorable rejection %q", r)
				}
				send("jsonb", r.Key, 0)
			} else if !result.Ignored {
				send(record, result.Event.Fields, 1)
				send("jsonb", EventKey(specs[i].Inputs[0], result.Event), 0)
			}
			if result.Vacated != nil {
				send(record, result.Vacated.Fields, 1)
			}
		}
		if _, err := postgres.conn.ExecBatch(t.Context(), &batch).ReadAll(); err != nil {
			t.Fatalf("Postgres refuses what the decoder gave: %v", err)
		}
	})
}

// fuzzedSpecs has every type in every envelope, and times with each kind of option.
func fuzzedSpecs() (specs []catalog.Spec) {
	for typ := range fieldTypes {
		for _, envelope := range []definition.Envelope{definition.Plain, definition.CloudEvents, definition.Debezium} {
			spec := valueSpec(typ)
			spec.Sources[0].Envelope, spec.Inputs[0].KeyIsIdentity = envelope, true
			spec.Inputs[0].Event.Fields[0].StripNUL = envelope != definition.CloudEvents
			specs = append(specs, spec)
		}
	}
	for _, f := range []definition.Field{
		{Timezone: "Pacific/Apia"},
		{Timezone: "Pacific/Apia", Formats: []string{"excel"}},
		{Timezone: "Pacific/Kiritimati", Formats: []string{"epoch_s", "epoch_ns", "%d/%m/%y %H%M", "%a %b %d %Y %I%p"}},
		{Timezone: "America/New_York", From: []string{"a.b.0", "$.c"}, Formats: []string{"%Y %j %T.%f %z"}},
	} {
		for _, typ := range []definition.Type{definition.Timestamptz, definition.Date} {
			spec := valueSpec(typ)
			f.Name, f.Type = "v", typ
			spec.Inputs[0].Event.Fields[0], spec.Inputs[0].Event.NullValues = f, []string{"-1"}
			specs = append(specs, spec)
		}
	}
	return specs
}

func TestAHugeMessageIsRefused(t *testing.T) {
	r := newDecoder(t, valueSpec(definition.Text)).Decode(valueMessage(`"` + strings.Repeat("x", maxMessageBytes) + `"`)).Rejection
	if r == nil || !strings.Contains(r.Detail, "the limit is") {
		t.Error("a message over the limit was not refused for its size")
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	r := newDecoder(t, valueSpec(definition.JSONB)).Decode(valueMessage(strings.Repeat("[", 1<<20))).Rejection
	if r == nil || !strings.Contains(r.Detail, "nested more than") {
		t.Errorf("got %v", r)
	}
}
