//go:build released

package upgrade

import (
	"fmt"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestAnUpgradeLetsTheNextChangeRepairARowThatTheReleaseCountedTwice(t *testing.T) {
	t.Parallel()
	released, this, d := testenv.ReleasedBinary(t), testenv.Binary(t), newDeployment(t)
	d.project.Write("joins.yaml", `
sources: {default: {envelope: debezium}}
events:
  a: {id: k, fields: {k: bigint}}
  b: {id: id, fields: {id: bigint, k: bigint}}
joins:
  j: {kind: equi, how: right, left: a, right: b, key: k, select: {k: r.k}}`)
	send := func(binary string, keys ...int) {
		var lines string
		for _, k := range keys {
			lines += fmt.Sprintf(`{"op": "u", "source": {"table": "b"}, "before": null, "after": {"id": 7, "k": %d}}`+"\n", k)
		}
		file := fmt.Sprint(keys[0], ".jsonl")
		d.project.Write(file, lines)
		d.pgjoin(binary, "publish --definition joins.yaml "+file, "worker --drain")
	}
	const indexes = "SELECT count(*) FROM pg_indexes WHERE schemaname = 'j'"
	d.pgjoin(released, "generate", "migrate up")
	before := d.Query(indexes)
	send(released, 1, 2)
	d.Expect("TABLE j.results ORDER BY 1", "1\n2")

	d.pgjoin(this, "generate", "migrate up")
	send(this, 3)
	d.Expect("TABLE j.results", "3")
	d.pgjoin(this, "migrate down")
	d.Expect(indexes, before)
	send(this, 4)
}
