package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// published reports whether a join that has caught up has also published what its feed held when first asked.
func (w *Worker) published(ctx context.Context, d *draining, opts DrainOptions) (bool, error) {
	if !d.join.Publishes() {
		return true, nil
	}
	state, err := relayState(ctx, d.join)
	if err != nil || state.Skipping {
		return false, err
	}
	if d.feedEnds == nil {
		d.feedEnds = state.Heads
	}
	if countBehind(state.Cursors, d.feedEnds) == 0 {
		return true, nil
	}
	if state.LastError == "" || w.config.JetStream == nil {
		return false, nil
	}
	// The error may be an earlier worker's, from before the stream was created.
	switch _, err := feedStream(ctx, w.config.JetStream, d.join); {
	case !errors.Is(err, errNoFeedStream):
		err = fmt.Errorf("the feed of %s: %s", d.join.Name, state.LastError)
		if strings.HasSuffix(state.LastError, errUnpublishedGone.Error()) {
			err = permanentError{err}
		}
		return false, err
	case opts.Final:
		// A run over files is for its results, and its NATS may be a private one that no one subscribes to.
		w.config.Log.Warn("the feed was not published", "join", d.join.Name, "cause", err)
		return true, nil
	default:
		return false, permanentError{err}
	}
}
