//go:build unix

package faults

import (
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// editBetweenRestarts moves a stream's creation time, as older servers do. The workers see none of it, and the message
// at their position goes meanwhile, so that it cannot vouch for the stream.
func (r *rig) editBetweenRestarts() {
	name := r.Joins()[r.random.IntN(len(r.Joins()))]
	r.natsLink.Stop()
	r.restartNATS()
	r.EditStream(name)
	// The query reads another join's stream, and may be behind that join.
	position := r.Number("SELECT min(position) FROM pgjoin.lanes WHERE stream = '" + name + "'")
	// No later crash may take the position back to what is purged.
	r.Exec("CHECKPOINT")
	testenv.Must(r.t, r.Stream(name).Purge(r.t.Context(), jetstream.WithPurgeSequence(uint64(position)+1)))

	r.End(r.nats, syscall.SIGTERM)
	testenv.MoveCreated(r.t, r.natsStore(), name, r.natsStarted)
	r.startNATS()
	testenv.Must(r.t, r.natsLink.Start())
}

// lagMirror keeps the origin's messages from the mirror, and fails if stream time passes the first of them.
func (r *rig) lagMirror() {
	release := r.hubLink.Hold()
	r.awaitStatus("stream time is held")
	r.linger()
	var seq uint64
	var reached time.Time
	testenv.Must(r.t, r.Pool.QueryRow(r.t.Context(), "SELECT max(seq), max(stream_time) FROM pgjoin._positions WHERE join_name = $1",
		workload.Mirrored).Scan(&seq, &reached))
	release()

	mirror := r.Stream(workload.Mirrored)
	r.Await("the mirror to go on", func() bool {
		next, err := mirror.GetMsg(r.t.Context(), seq+1)
		if err == nil && reached.After(next.Time) {
			r.t.Errorf("stream time ran %s ahead of message %d of the mirror", reached.Sub(next.Time), next.Sequence)
		}
		return err == nil
	})
}
