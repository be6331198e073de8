//go:build unix

package faults

import (
	"fmt"
	"net/url"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// settings are what an administrator may set for a database. The first value of each is the one that the test's own
// sessions keep.
var settings = []struct {
	name   string
	values []string
}{
	{"datestyle", []string{"ISO,MDY", "SQL,DMY", "German", "Postgres,YMD"}},
	{"intervalstyle", []string{"postgres", "sql_standard", "iso_8601", "postgres_verbose"}},
	{"timezone", []string{"UTC", "Asia/Kathmandu", "America/St_Johns", "Pacific/Kiritimati"}},
	{"extra_float_digits", []string{"1", "0", "-5"}},
	{"bytea_output", []string{"hex", "escape"}},
	{"default_transaction_isolation", []string{"read committed", "serializable", "repeatable read"}},
	{"statement_timeout", []string{"0", "2s", "10s"}},
	{"lock_timeout", []string{"0", "1s"}},
	{"idle_in_transaction_session_timeout", []string{"0", "5s"}},
	{"idle_session_timeout", []string{"0", "5s"}},
}

// ignoreSettings gives the test a pool whose own settings outrank the database's.
func (r *rig) ignoreSettings() {
	address := r.postgres.URL()
	for _, s := range settings {
		address += fmt.Sprintf("&%s=%s", s.name, url.PathEscape(s.values[0]))
	}
	r.DB = testenv.Connect(r.t, address)
}

// changeSettings leaves its values in place for the faults that follow. The short form draws only unusual ones.
func (r *rig) changeSettings() {
	for _, s := range settings {
		values := s.values
		if !*long {
			values = values[1:]
		}
		r.Exec(fmt.Sprintf("ALTER DATABASE %s SET %s = '%s'", r.Pool.Config().ConnConfig.Database, s.name, values[r.random.IntN(len(values))]))
	}
	// Only new sessions get them.
	r.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'worker-%'")
}
