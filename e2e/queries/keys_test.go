package queries

import (
	"strconv"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// A failure here means that rows already stored would be looked for in another partition.
func TestAQuerysPartitionsAreFrozenAndTheSameInSQL(t *testing.T) {
	t.Parallel()
	r := newRig(t, `  j: {query: "select page from views"}`)
	// These start SHA-256's published values.
	for key, hash := range map[string]int{"": 0xe3b0c4, "abc": 0xba7816} {
		for _, partitions := range []int{1, 7, 8, 1000} {
			if got := decode.PartitioningOf(catalog.Spec{Partitions: partitions, Query: new(catalog.Query)}).Of([]byte(key)); got != hash%partitions {
				t.Errorf("%q is in partition %d of %d", key, got, partitions)
			}
			r.Expect("SELECT pgjoin._partition_of('"+key+"', "+strconv.Itoa(partitions)+")", strconv.Itoa(hash%partitions))
		}
	}
}

func TestEqualKeysMeetWhateverTheirTypesAndDigits(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  digits: {query: "select order_id, payment_id from (select order_id, total from orders) o join (select payment_id, amount from payments) p on total = amount"}
  types:  {query: "select order_id, page from orders join views on total = visitor"}
  worked: {query: "select order_id, page from orders join views on total / 2 = visitor * 0.5::float8"}
`)
	r.send(`orders "order_id": "o1", "total": 1.0`, `orders "order_id": "o2", "total": 200`, `orders "order_id": "o3"`,
		`payments "payment_id": "p1", "amount": 1`, `payments "payment_id": "p2", "amount": 2.000e2`, `payments "payment_id": "p3"`,
		`views "page": "p1", "visitor": 1`, `views "page": "p2", "visitor": 200`, `views "page": "p3"`)
	for _, join := range []string{"digits", "types", "worked"} {
		r.expect("TABLE "+join+".results", "o1|p1", "o2|p2")
	}
}

func TestAnEmptyKeyKeepsWhatHasNoneAndGivesItAFeed(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  pairs: {key: [], query: "select order_id, page from orders join views on total < seconds"}
  top:   {key: [], changes: true, query: "select order_id from orders order by total desc limit 1"}
`)
	r.send(`orders "order_id": "o1", "total": 5`, `views "page": "a", "seconds": 6`, `views "page": "b", "seconds": 8`)
	r.send(`orders "order_id": "o2", "total": 7`)
	r.expect("TABLE pairs.results", "o1|a", "o1|b", "o2|b")
	r.expect("TABLE top.results", "o2")
	r.expect("SELECT fields ->> 'order_id', diff FROM top.changes", "o1|-1", "o1|1", "o2|1")
}
