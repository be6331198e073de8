package e2e

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestGrantsTakeBackWhatARestoreWithoutPrivilegesOpens(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(grantedYAML)
	const open = `SELECT oid::regproc::text FROM pg_proc WHERE prosecdef AND has_function_privilege('public', oid, 'EXECUTE')
		AND pronamespace::regnamespace::text IN ('pgjoin', 'j', 'shares') ORDER BY 1`
	before := s.Query(open)
	s.Exec("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgjoin, j, shares TO PUBLIC")
	reader, name := s.withNewRole("Reader")
	script, err := s.Command("grants", "--reader", name).Output()
	testenv.Must(t, err)
	s.Exec(string(script))

	s.Expect(open, before)
	reader.expectDenied("SELECT pgjoin.set_ttl('j', 'state', '1 ms')", "SELECT j.sweep(0, 0, 1, 0)")
	reader.Expect("SELECT count(*) FROM pgjoin.ledger, pgjoin.explain('j', 'a')", "0")
}
