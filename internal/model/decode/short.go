package decode

import "crypto/sha256"

// How keys and ids are stored must never change. pgjoin._stored_keys does the same in SQL.
const (
	// keyPrefix keeps keys that start with a time, such as ULIDs, near each other in an index.
	keyPrefix   = 7
	hashedBytes = 12
	// ShortKeyBytes is the most that AppendShortKey adds.
	ShortKeyBytes = 1 + keyPrefix + hashedBytes
)

// AppendShortKey adds an encoded key as tables hold it. One that is already in that form stays as it is.
func AppendShortKey(dst, key []byte) []byte { return appendShortened(dst, key, keyPrefix) }

// AppendShortID does the same for an id.
func AppendShortID(dst, id []byte) []byte { return appendShortened(dst, id, 0) }

// appendShortened cuts a long value to 0x02, its first bytes, and 96 bits of its SHA-256, since every row and index
// entry holds it.
func appendShortened(dst, value []byte, prefix int) []byte {
	if len(value) <= 1+prefix+hashedBytes {
		return append(dst, value...)
	}
	sum := sha256.Sum256(value)
	return append(append(append(dst, 2), value[:prefix]...), sum[:hashedBytes]...)
}

// Digest stands for a value as a key or an id. It is short, and its first byte is that of no other.
func Digest(value []byte) []byte {
	sum := sha256.Sum256(value)
	return append([]byte{3}, sum[:hashedBytes]...)
}
