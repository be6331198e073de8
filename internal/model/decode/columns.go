package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const (
	unavailable       = "__debezium_unavailable_value"
	unavailableBase64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
	// unavailableUUID is the name-based UUID of the placeholder, which stands in a uuid[].
	unavailableUUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
	// The cache of schemas is emptied when their texts pass this size.
	maxSchemaBytes = 4 << 20
)

var (
	errUnavailable = errors.New("is Debezium's placeholder for a large value that did not change; " +
		"give the table REPLICA IDENTITY FULL, or leave the field out")
	errNoScale = errors.New("is not a number; if it is a decimal in base64, only a schema gives its scale, " +
		"so set the connector's decimal.handling.mode to string, or enable schemas")
	errNotDecimal = errors.New("is not a decimal in base64 with a scale")
)

// timeUnits gives the unit of each of the schema types that count from 1970.
var timeUnits = map[string]time.Duration{
	"io.debezium.time.Date":                   24 * time.Hour,
	"org.apache.kafka.connect.data.Date":      24 * time.Hour,
	"io.debezium.time.Timestamp":              time.Millisecond,
	"org.apache.kafka.connect.data.Timestamp": time.Millisecond,
	"io.debezium.time.MicroTimestamp":         time.Microsecond,
	"io.debezium.time.NanoTimestamp":          time.Nanosecond,
}

// endlessCounts has the numbers that Debezium sends for an infinite timestamp, and for an infinite date.
var endlessCounts = map[string]string{
	"9223372036825200000": `"infinity"`, "-9223372036832400000": `"-infinity"`,
	"-2147472692": `"infinity"`, "-2147472691": `"-infinity"`,
}

// connectSchema is the part of a Kafka Connect schema that says how values are encoded.
type connectSchema struct {
	Field      string          `json:"field"`
	Name       string          `json:"name"`
	Fields     []connectSchema `json:"fields"`
	Default    json.RawMessage `json:"default"`
	Parameters struct {
		Scale json.Number `json:"scale"`
	} `json:"parameters"`
}

// columns translates Debezium's encodings into the values that a plain message would hold.
type columns struct {
	// active is false for a row that is not Debezium's.
	active bool
	// types is the schema of the message at hand by column, or nil if it has none.
	types map[string]connectSchema
	// known holds parsed schemas by their text, since every message repeats its own.
	known      map[string]map[string]connectSchema
	knownBytes int
}

func (c *columns) use(schema value) error {
	c.active, c.types = true, nil
	if schema.kind != composite {
		return nil
	}
	if c.types = c.known[string(schema.raw)]; c.types != nil {
		return nil
	}
	var whole connectSchema
	if json.Unmarshal(schema.raw, &whole) != nil {
		return fmt.Errorf("the schema is not Kafka Connect's: %s", quote(schema.raw))
	}
	c.types = map[string]connectSchema{}
	for _, image := range whole.Fields {
		if image.Field == "before" || image.Field == "after" {
			for _, column := range image.Fields {
				c.types[column.Field] = column
			}
		}
	}
	if c.knownBytes += len(schema.raw); c.known == nil || c.knownBytes > maxSchemaBytes {
		c.known, c.knownBytes = map[string]map[string]connectSchema{}, len(schema.raw)
	}
	c.known[string(schema.raw)] = c.types
	return nil
}

func (c *columns) translate(f *field, column string, v value) (value, error) {
	if !c.active {
		return v, nil
	}
	if isUnavailable(v) {
		return v, errUnavailable
	}
	schema, described := c.types[column]
	switch unit := timeUnits[schema.Name]; {
	case endlessTimes[f.typ] != nil && endlessCounts[string(v.raw)] != "":
		return value{plainString, []byte(endlessCounts[string(v.raw)])}, nil
	case schema.Name == "org.apache.kafka.connect.data.Decimal" && v.isString():
		return decimalFrom(v.raw, schema.Parameters.Scale)
	case v.kind == composite && (schema.Name == "io.debezium.data.VariableScaleDecimal" || !described && f.isNumber):
		if members := membersOf(v.raw); members["value"] != nil || described {
			return decimalFrom(members["value"], json.Number(members["scale"]))
		}
	case schema.Name == "io.debezium.data.Json" && f.typ == definition.JSONB && v.isString():
		text, err := v.text(new([]byte))
		if f.stripNUL {
			text = appendWithoutNUL(nil, text)
		}
		return value{composite, text}, err
	case unit != 0 && v.kind == number && !f.isNumber && !f.hasFormat:
		return timeFrom(v, unit)
	case !described && v.kind == number && f.typ == definition.Date && !f.hasFormat:
		// Any finer unit would put a real date far past the year 9999.
		if date, err := timeFrom(v, 24*time.Hour); err == nil {
			return date, nil
		}
	case !described && v.isString() && f.isNumber:
		text, _ := v.text(&f.scratch)
		text = bytes.TrimSpace(text)
		if _, err := parseDecimal(text); errors.Is(err, errNotNumber) && !f.meansNull(text) {
			return v, errNoScale
		}
	}
	return v, nil
}

// isUnavailable finds the placeholder as text or bytes, alone or inside an array or a map.
func isUnavailable(v value) bool {
	if v.kind == absent {
		return false
	}
	for _, quoted := range [...]string{`"` + unavailable + `"`, `"` + unavailableBase64 + `"`, `"` + unavailableUUID + `"`} {
		if string(v.raw) == quoted || v.kind == composite && bytes.Contains(v.raw, []byte(quoted)) {
			return true
		}
	}
	// An hstore column sends it as JSON in a string.
	return bytes.HasPrefix(v.raw, []byte(`"{\"`+unavailable+`\"`)) || v.kind == composite && spellsUnavailable(v.raw)
}

// spellsUnavailable recognises an array of integers, which has a number for each of the placeholder's bytes.
func spellsUnavailable(array []byte) bool {
	const shortest, longest = 3 * len(unavailable), 40 * len(unavailable)
	var numbers []uint8
	return len(array) > shortest && len(array) < longest && bytes.HasPrefix(bytes.TrimLeft(array, "[ \t\r\n"), []byte("95")) &&
		json.Unmarshal(array, &numbers) == nil && string(numbers) == unavailable
}

// decimalFrom reads a JSON string that holds a big-endian two's complement integer in base64.
func decimalFrom(quoted []byte, scaleText json.Number) (value, error) {
	var encoded string
	scale, err := strconv.Atoi(string(scaleText))
	if err != nil || json.Unmarshal(quoted, &encoded) != nil {
		return value{}, errNotDecimal
	}
	raw, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case err != nil || len(raw) == 0:
		return value{}, errNotDecimal
	case len(raw) > maxDigits || scale > maxDigits || scale < -maxDigits:
		return value{}, errManyDigits
	}
	unscaled := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	exact, _ := new(big.Rat).SetString(fmt.Sprintf("%de%d", unscaled, -scale))
	return value{number, []byte(exact.FloatString(max(scale, 0)))}, nil
}

// timeFrom writes a count since 1970 without a zone: the column had none, so the field's timezone applies.
func timeFrom(v value, unit time.Duration) (value, error) {
	n, err := strconv.ParseInt(string(v.raw), 10, 64)
	if err != nil {
		return v, errNoSuchTime
	}
	at, layout := time.Unix(0, n), `"2006-01-02T15:04:05.999999999"`
	if micros := unit.Microseconds(); micros > 0 {
		if n < minMicros/micros || n >= endMicros/micros {
			return v, errNoSuchTime
		}
		at = time.UnixMicro(n * micros)
	}
	if unit > time.Second {
		layout = `"2006-01-02"`
	}
	return value{plainString, at.UTC().AppendFormat(nil, layout)}, nil
}
