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

// truncated is left by a truncate of an input.
func truncated(input int) mark { return mark{byte(input), 1} }

// marks gives what an event leaves on its row, and which marks of later events supersede it. Versions decide by
// themselves, but between equal ones, and for a delete without one.
func marks(input catalog.Input, e catalog.Event) (leaves, yieldsTo []mark) {
	if e.Truncate {
		return []mark{truncated(e.Input)}, nil
	}
	if input.Truncates {
		yieldsTo = []mark{truncated(e.Input)}
	}
	if input.Copies() {
		// A later delete will have found no copy to take.
		gone := mark{byte(e.Input)}
		copy(gone[1:], decode.RowDigest(input.Event, e.Fields))
		if e.Delete {
			return []mark{gone}, yieldsTo
		}
		return nil, append(yieldsTo, gone)
	}
	id, named := decode.RowID(input, e)
	version, keys := decode.Version(input, e), e.Keys
	if input.Moves() && e.ID != nil {
		// Its row is the same under every key.
		id, keys = e.ID, [2][]byte{{}}
	}
	for route, key := range keys {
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
