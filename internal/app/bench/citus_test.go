//go:build citus && linux

package bench

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestCitusIsMeasuredNodeByNode(t *testing.T) {
	opts := onPrivateServers(t)
	opts.Citus, opts.Binary = 1, testenv.Binary(t)
	reports, err := Run(t.Context(), opts)
	testenv.Must(t, err)
	cpu := reports[0].Pgjoin.CPU
	if len(cpu.EachNode) != 1 || *cpu.Nodes <= 0 || cpu.Postgres == nil || cpu.NATS == nil || reports[0].Floor.Events != 0 {
		t.Errorf("unexpected report: %+v", reports[0])
	}
	wantInTable(t, reports.WriteTable, "coordinator", "totals match", "nodes: 1")
}
