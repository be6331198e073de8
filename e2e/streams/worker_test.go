package streams

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// worker is a `pgjoin worker` process.
type worker struct {
	*shop
	*testenv.Process
	address string
}

// startWorker always gives the same name, so that no lease has to run out.
func (s *shop) startWorker() *worker {
	address := testenv.FreeAddress(s.t)
	cmd := s.project.Command("worker", "--id", "worker", "--die-with-stdin", "--listen", address)
	_, err := cmd.StdinPipe()
	testenv.Must(s.t, err)
	return &worker{s, testenv.Start(s.t, cmd), address}
}

// stop kills the worker once it has reported on the stream as it is now.
func (w *worker) stop() {
	w.t.Helper()
	w.awaitLook()
	_ = w.Kill()
}

func (w *worker) awaitLook() {
	w.t.Helper()
	now := w.info().TimeStamp.UnixMicro()
	w.await(fmt.Sprintf("SELECT count(*) FROM pgjoin._leases WHERE join_name <> 'chained' AND looked_at > to_timestamp(%d / 1e6)", now), 3)
}

func (w *worker) metrics() string {
	response, err := http.Get("http://" + w.address + "/metrics")
	testenv.Must(w.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	testenv.Must(w.t, err)
	return string(text)
}

// loss is what each reader should report. The zero value is silence.
type loss struct {
	messages, resets int
	cause            string
}

// reports checks that `pgjoin status`, the metrics and the log agree with want.
func (w *worker) reports(want loss) {
	w.t.Helper()
	w.awaitLook()
	status, metrics, log := w.project.Run("status"), w.metrics(), w.Stderr.String()
	count := func(text, part string, want int) {
		w.t.Helper()
		if got := strings.Count(text, part); got != want {
			w.t.Fatalf("%q is there %d times, want %d:\n%s", part, got, want, text)
		}
	}
	for _, join := range readers {
		count(metrics, fmt.Sprintf("pgjoin_messages_lost_total{join=%q,lane=\"0\"} %d\n", join, want.messages), 1)
		count(metrics, fmt.Sprintf("pgjoin_stream_resets_total{join=%q,lane=\"0\"} %d\n", join, want.resets), 1)
	}
	if want == (loss{}) {
		count(status, " lost ", 0)
		count(log, "may be lost", 0)
		return
	}
	amount := "unknown: "
	if want.messages > 0 {
		amount = fmt.Sprintf(" %d messages: ", want.messages)
	}
	count(status, amount+"stream SHOP "+want.cause, len(readers))
	count(log, fmt.Sprintf(`count=%d cause="stream SHOP %s`, want.messages, want.cause), len(readers))
}
