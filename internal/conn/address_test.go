package conn

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestUnusualAddressesAreNotTakenForMisreadOnes(t *testing.T) {
	for _, address := range []string{
		"postgres://me%40corp:p%40ss%2F@127.0.0.1/sales%40eu?app.tenant=7&options=-c%20jit%3Doff",
		"host=/run/project@eu user=me@corp dbname=sales@eu password='password=x'",
	} {
		config, err := pgconn.ParseConfig(address)
		if err == nil {
			err = CheckAddress(address, config)
		}
		if err != nil {
			t.Errorf("%s: %v", address, err)
		}
	}
}
