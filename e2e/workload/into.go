package workload

import (
	_ "embed"
	"fmt"
)

//go:embed into.sql
var countChanges string

// verifyTarget checks an `into` table, and what its trigger has seen.
func (r *Rig) verifyTarget(table string, columns []string, want bag) {
	if !r.options.Into {
		return
	}
	r.Await(table+" to be written", func() bool { return r.Holds("SELECT bool_and(backlog = 0 AND NOT comparing) FROM pgjoin.into_tables") })
	expectRows(r.t, table, r.rows("1", "%s", columns, "public."+table), want)
	r.Expect("SELECT rows, total, updates > 0, idle_updates FROM public.seen WHERE name = '"+table+"'",
		r.Query(fmt.Sprintf("SELECT count(*), sum(total), true, 0 FROM public.%s", table)))
}
