package procedures

import (
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// storedBytes is the greatest length of a stored key.
const storedBytes = 1 + decode.ShortKeyBytes

// StoredKey gives an encoded key as the join's tables hold it.
func (j *Join) StoredKey(key []byte) []byte {
	return appendStoredKey(nil, decode.PartitioningOf(j.Spec).Of(key), key)
}

// StoredID gives an encoded id as a join's tables hold it.
func StoredID(id []byte) []byte { return appendStoredID([]byte{}, id) }

// appendStoredKey starts with the partition's low byte, so that a batch works in one stretch of each index. A column
// would do that too, but the planner would then search by it alone.
func appendStoredKey(buf []byte, partition int, key []byte) []byte {
	if key == nil {
		return nil
	}
	return decode.AppendShortKey(append(buf, byte(partition)), key)
}

func appendStoredID(buf, id []byte) []byte {
	if id == nil {
		return nil
	}
	return decode.AppendShortID(buf, id)
}
