package decode

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// maxPrintedBytes bounds an event's values as Postgres prints them, which is how feeds, chains and users read them.
// The message's own size is no bound: 1e999 prints as 1,000 digits, and several fields may read one member.
const maxPrintedBytes = maxMessageBytes

// maxGrowth is more than any value prints for each of its bytes, so that a small event needs no measuring.
const maxGrowth = maxDigits / 4

// printedLength counts the digits that Postgres writes, which uses no exponent.
func (d *decimal) printedLength() int { return max(d.point, 1) + d.scale() }

// printedBytes estimates the size of the value at hand as text.
func (f *field) printedBytes() int {
	switch {
	case f.state != fieldSet:
		return 0
	case f.typ == definition.Numeric:
		weight, scale := int16(binary.BigEndian.Uint16(f.encoded[2:])), binary.BigEndian.Uint16(f.encoded[6:])
		return 4*max(int(weight)+1, 1) + int(scale)
	}
	return len(f.encoded) + f.growth
}

// checkSize blames the largest of the fields just read.
func (r *eventReader) checkSize() fault {
	var size int
	for _, f := range r.fields {
		size += f.printedBytes()
	}
	if size <= maxPrintedBytes {
		return fault{}
	}
	largest := slices.MaxFunc(r.fields, func(a, b *field) int { return a.printedBytes() - b.printedBytes() })
	return fault{catalog.Invalid, largest.name, fmt.Sprintf(
		"%s makes the fields %d bytes long, since Postgres writes numbers out in full; the limit is %d",
		quote(largest.raw), size, maxPrintedBytes)}
}
