package deadletters

import (
	"crypto/sha256"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// mark stands for a row, or for one version of it.
type mark [16]byte

// unreadable is left by a message of an input whose row cannot be told.
func unreadable(input int) mark { return mark{byte(input)} }

// rowID gives the id under which an event is stored, or false if no other event can name its row.
func rowID(input catalog.Input, e catalog.Event) ([]byte, bool) {
	isNull := func(name string) bool { return decode.FieldValue(input, e, name) == nil }
	if input.KeyIsIdentity && !slices.ContainsFunc(input.Routes[0].Key, isNull) {
		return []byte{}, true
	}
	return e.ID, e.ID != nil
}

// marks gives what an event leaves on its row, and which marks of later events supersede it. Versions decide by
// themselves, but between equal ones, and for a delete without one.
func marks(input catalog.Input, e catalog.Event) (leaves, yieldsTo []mark) {
	id, named := rowID(input, e)
	var version []byte
	if input.Event.Version != "" {
		version = decode.FieldValue(input, e, input.Event.Version)
	}
	for route, key := range e.Keys {
		if key == nil || !named {
			continue
		}
		of := func(kind byte, version []byte) mark {
			sum := sha256.Sum256(slices.Concat([]byte{byte(e.Input), byte(route), kind}, key, id, version))
			return mark(sum[:len(mark{})])
		}
		row := of('r', nil)
		leaves = append(leaves, row)
		switch {
		case version != nil:
			leaves, yieldsTo = append(leaves, of('v', version)), append(yieldsTo, of('v', version), of('d', nil))
		case e.Delete:
			leaves, yieldsTo = append(leaves, of('d', nil)), append(yieldsTo, row)
		default:
			yieldsTo = append(yieldsTo, row)
		}
	}
	return leaves, yieldsTo
}
