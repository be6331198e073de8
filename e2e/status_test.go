package e2e

import (
	"strings"
	"testing"
)

func TestStatusNamesAReadOnlyPostgres(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.Exec("ALTER DATABASE " + s.Query("SELECT current_database()") + " SET default_transaction_read_only = on")

	if output, err := s.Try("status", "--check"); err == nil || !strings.Contains(output, "read-only") {
		t.Errorf("status --check ended with %v, and printed:\n%s", err, output)
	}
}
