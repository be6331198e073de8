package procedures

import (
	"crypto/sha256"

	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// How keys and ids are stored must never change. pgjoin._stored_keys does the same in SQL.
const (
	// keyPrefix keeps keys that start with a time, such as ULIDs, near each other in an index.
	keyPrefix   = 7
	hashedBytes = 12
	storedBytes = 2 + keyPrefix + hashedBytes
)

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
	return appendShortened(append(buf, byte(partition)), key, keyPrefix)
}

func appendStoredID(buf, id []byte) []byte {
	if id == nil {
		return nil
	}
	return appendShortened(buf, id, 0)
}

// appendShortened cuts a long value to 0x02, its first bytes, and 96 bits of its SHA-256, since every row and index
// entry holds it.
func appendShortened(buf, value []byte, prefix int) []byte {
	if len(value) <= 1+prefix+hashedBytes {
		return append(buf, value...)
	}
	sum := sha256.Sum256(value)
	return append(append(append(buf, 2), value[:prefix]...), sum[:hashedBytes]...)
}
