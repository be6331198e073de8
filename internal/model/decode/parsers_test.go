package decode

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// BenchmarkParsers sets each of the decoder's own parsers beside the library call that could replace it.
func BenchmarkParsers(b *testing.B) {
	var out []byte
	own := func(parse parser) func([]byte) error {
		return func(text []byte) (err error) {
			out, err = parse(out[:0], text)
			return err
		}
	}
	types := pgtype.NewMap()
	decoder := newDecoder(b, shopSpec())
	for _, c := range []struct {
		name, text   string
		own, library func(text []byte) error
	}{
		{
			// The decoder also parses each field, which encoding/json is spared.
			"json", paymentBody,
			func(text []byte) error {
				decoder.Decode(message("events.payment", string(text)))
				return nil
			},
			func(text []byte) error { return json.Unmarshal(text, new(map[string]json.RawMessage)) },
		},
		{
			"timestamptz", "2026-03-01T09:30:00.123456Z",
			func(text []byte) error { _, err := parseISO(text); return err },
			func(text []byte) error { _, err := time.Parse("2006-01-02T15:04:05Z0700", string(text)); return err },
		},
		{
			"numeric", "12345.67", own(appendNumeric),
			func(text []byte) (err error) {
				var n pgtype.Numeric
				if err = n.Scan(string(text)); err == nil {
					out, err = types.Encode(pgtype.NumericOID, pgtype.BinaryFormatCode, n, out[:0])
				}
				return err
			},
		},
		{
			"bigint", "1234567890", own(appendBigint),
			func(text []byte) error { _, err := strconv.ParseInt(string(text), 10, 64); return err },
		},
		{
			"uuid", "0190b6e2-7c3a-7def-8a41-5b2c9d0e1f23", own(appendUUID),
			func(text []byte) error { return new(pgtype.UUID).Scan(string(text)) },
		},
	} {
		for name, parse := range map[string]func([]byte) error{"own": c.own, "library": c.library} {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				text := []byte(c.text)
				for b.Loop() {
					if err := parse(text); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
