package testenv

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/highwayhash"
)

// StreamDir gives the place of a stream's files in a NATS server's store.
func StreamDir(storeDir, stream string) string {
	return filepath.Join(storeDir, "jetstream", "$G", "streams", stream)
}

// MoveCreated rewrites a stream's creation time in the store of a stopped NATS server. Servers up to 2.14.5 do that
// themselves when a stream is edited, and write the time at which they last started.
func MoveCreated(t testing.TB, storeDir, stream string, to time.Time) {
	t.Helper()
	dir := StreamDir(storeDir, stream)
	text, err := os.ReadFile(filepath.Join(dir, "meta.inf"))
	Must(t, err)
	var meta map[string]json.RawMessage
	Must(t, json.Unmarshal(text, &meta))
	meta["Created"], err = to.UTC().MarshalJSON()
	Must(t, err)
	text, err = json.Marshal(meta)
	Must(t, err)
	key := sha256.Sum256([]byte(stream))
	sum, err := highwayhash.New64(key[:])
	Must(t, err)
	sum.Write(text)
	Must(t, os.WriteFile(filepath.Join(dir, "meta.inf"), text, 0o600))
	Must(t, os.WriteFile(filepath.Join(dir, "meta.sum"), fmt.Appendf(nil, "%x", sum.Sum(nil)), 0o600))
}
