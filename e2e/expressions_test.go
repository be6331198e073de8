package e2e

import "testing"

const twoEvents = `
sources:
  default: {stream: $STREAM, subjects: ["$STREAM.>"]}
events:
  a: {id: id, time: t, fields: {id: bigint, k: bigint, t: bigint, v: bigint}}
  b: {id: id, time: t, fields: {id: bigint, k: bigint, t: bigint, v: bigint}}
joins:
  j:
    left: a
    right: b
    key: k
`

func TestAColumnMayHaveTheNameOfAPLpgSQLVariable(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(twoEvents + `
    kind: equi
    how: left
    cutoff: 100
    keep_results: false
    select: {k: l.k, found: r.id IS NOT NULL}
    aggregates: {seen: {group_by: {found: r.id IS NOT NULL}, values: {sqlstate: {max: l.k}}}}`)
	s.publish(event{"a", `{"id":1,"k":1,"t":1}`}, event{"a", `{"id":2,"k":2,"t":1}`})
	s.drain()
	s.publish(event{"b", `{"id":1,"k":1,"t":1}`})
	s.drain()
	s.Expect("SELECT * FROM j.results ORDER BY k", "1|t\n2|f")
	s.Expect("SELECT * FROM j.seen ORDER BY 1", "f|2\nt|1")
}

func TestAnExpressionIsNotEvaluatedForAnUnmatchedRowThatDoesNotExist(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(twoEvents + `
    kind: one_to_many
    how: left
    select: {k: l.k, share: "CASE WHEN l.v > 0 THEN 100 / coalesce(r.v, 0) END"}`)
	s.publish(event{"b", `{"id":1,"k":1,"v":5}`})
	s.drain()
	s.publish(event{"a", `{"id":1,"k":1,"v":1}`}, event{"a", `{"id":2,"k":2,"v":0}`})
	s.drain()
	s.Expect("SELECT * FROM j.results ORDER BY k", "1|20\n2|")
}

func TestExplainDoesNotEvaluateMatchOutsideTheWindow(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(twoEvents + `
    kind: interval
    between: [0, 5]
    match: l.v / r.v > 1`)
	s.publish(event{"a", `{"id":1,"k":1,"t":10,"v":10}`}, event{"b", `{"id":2,"k":1,"t":100,"v":0}`})
	s.drain()
	s.Expect("SELECT detail FROM pgjoin.explain('j', '1') WHERE event = 'a'", "b 2 is 85 too late for the window")
}
