//go:build unix

package faults

import (
	"flag"
	"os"
	"testing"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

var (
	long    = flag.Bool("long", false, "inject over 200 faults into 5 million events")
	seed    = flag.Uint64("seed", 1, "the seed of the traffic and of the faults' order")
	only    = flag.String("only", "", "inject only the faults whose names match this `pattern`")
	noCheck = flag.Bool("without-position-check", false, "take the position check out of the database; the test must fail")
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == natsCommand {
		serveNATS(os.Args[2:])
		return
	}
	testenv.Patience = workload.Patience
	testenv.Suite{Quick: testenv.None}.Main(m)
}
