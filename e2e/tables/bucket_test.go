package tables

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const stock = `
events:
  stock:   {bucket: BUCKET, id: [shop, sku], fields: {shop: bigint, sku: text, brand: text, n: bigint}}
  brands:  {fields: {brand: text}}
joins:
  q: {partitions: 2, ttl: {state: 1s}, query: "select shop, sku, n from stock"}
  k: {partitions: 3, kind: equi, left: stock, right: brands, key: brand, select: {shop: l.shop, sku: l.sku, n: l.n}}
`

func TestABucketIsFollowedThroughDeletesPurgesAndExpiry(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	yaml := r.withStream()
	yaml += strings.Replace(stock, "BUCKET", r.stream, 1)
	r.deploy(yaml)
	r.fails("worker --drain", "nats kv add "+r.stream)
	bucket, err := r.js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: r.stream, LimitMarkerTTL: time.Hour})
	testenv.Must(t, err)
	put := func(key, value string) {
		_, err := bucket.PutString(t.Context(), key, value)
		testenv.Must(t, err)
	}
	expect := func(rows string) {
		t.Helper()
		r.Await("TABLE q.results ORDER BY 1, 2", rows)
		r.Await("TABLE k.results ORDER BY 1, 2", rows)
	}
	r.publish("brands", `[{"brand": "a"}, {"brand": "b"}, {"brand": "c"}]`)
	for _, key := range []string{"1.kept.v2", "1.kept.v2", "1.deleted", "1.purged", "2.moved", "2.spoilt"} {
		put(key, `{"brand": "a", "n": 1, "sku": "not the key"}`)
	}
	r.pgjoin("worker --drain")
	expect("1|deleted|1\n1|kept.v2|1\n1|purged|1\n2|moved|1\n2|spoilt|1")

	put("2.moved", `{"brand": "b", "n": 2}`)
	put("2.moved", `{"brand": "c", "n": 3}`)
	put("2.spoilt", "7")
	testenv.Must(t, bucket.Delete(t.Context(), "1.deleted"))
	testenv.Must(t, bucket.Purge(t.Context(), "1.purged"))
	worker := r.Start("worker")
	_, err = bucket.Create(t.Context(), "3.brief", []byte(`{"brand": "b", "n": 4}`), jetstream.KeyTTL(4*time.Second))
	testenv.Must(t, err)
	expect("1|kept.v2|1\n2|moved|3\n3|brief|4")
	expect("1|kept.v2|1\n2|moved|3")
	r.Expect("SELECT reason, subject LIKE '%.2.spoilt' FROM k.dead_letters", "invalid|t")
	r.pgjoin("status --check")
	testenv.Must(t, worker.Kill())

	r.deploy(strings.Replace(yaml, "select shop, sku, n", "select max(n)", 1))
	r.pgjoin("rebuild q")
	r.Expect("TABLE q.results", "3")
}

func TestRunFillsABucketFromAFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	source := r.withStream()
	r.Write("joins.yaml", source+strings.Replace(stock, "BUCKET", r.stream, 1))
	r.Write("stock.csv", "shop,sku,brand,n\n1,a.b,x,1\n1,c,x,2\n1,a.b,x,3\n")
	r.fails("publish --definition joins.yaml stock=stock.csv", "nats kv put")
	output := r.Run("run", "joins.yaml", "stock=stock.csv", "--query", "TABLE q.results ORDER BY 2", "--format", "csv", "--database-url", r.URL)
	testenv.Contains(t, output, "1,a.b,3\n1,c,2\n")
}
