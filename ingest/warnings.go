package ingest

import (
	"time"

	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// notes is the JSON that a lease keeps for the lane's next owner. pgjoin.warnings reads Warnings from it.
type notes struct {
	audit
	// Reached is the stream time of the slowest partition that is not idle, while the lane lags. pgjoin.lanes reads it.
	Reached  time.Time               `json:"reached,omitzero"`
	Warnings []string                `json:"warnings,omitempty"`
	Fields   map[string]decode.Watch `json:"fields,omitempty"`
}

// warning is one of a join's. Its lanes mostly have the same ones.
type warning struct{ join, text string }

// noteWarnings asks the session's decoder, so only the lane's reader may call it while that runs.
func (s *status) noteWarnings(r *report) {
	decoder := s.queues.router.decoder
	if decoder == nil {
		return
	}
	r.Notes.Warnings = nil
	for _, w := range decoder.Warnings() {
		r.Notes.Warnings = append(r.Notes.Warnings, w.Text)
		s.warn(w.Text)
	}
	r.Notes.Fields = decoder.Watches()
}

// warnOnce gives what logs a lane's warnings, leaving out those that this worker has logged for the join before.
func (s *supervisor) warnOnce(join string) func(text string) {
	config := s.worker.config
	return func(text string) {
		if _, logged := s.warned.LoadOrStore(warning{join, text}, true); !logged && !config.QuietInput {
			config.Log.Warn("data may be going missing", "join", join, "cause", text)
		}
	}
}
