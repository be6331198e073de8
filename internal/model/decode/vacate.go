package decode

import (
	"bytes"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// vacated cuts the delete of a row's last version down to the routes on which the new one does not replace it.
// It gives nil if there are none.
func (r *eventReader) vacated(old, now catalog.Event) *catalog.Event {
	sameID := bytes.Equal(old.ID, now.ID)
	for i, key := range old.Keys {
		// Rows with a null key are told apart by id, even where the key is otherwise the identity.
		keySuffices := key != nil && r.keyIsIdentity && firstIn(r.routes[i].key, fieldNull) == nil
		if now.Keys[i] != nil && bytes.Equal(key, now.Keys[i]) && (sameID || keySuffices) {
			old.Keys[i] = nil
		}
	}
	if old.Keys[0] == nil && old.Keys[1] == nil {
		return nil
	}
	return &old
}

// withdrawn gives the delete of a row whose new version cannot be joined, since its key or its time has become null.
// It is nil for any other fault in the fields just read.
func (r *eventReader) withdrawn(problem fault) *catalog.Event {
	event := &catalog.Event{Delete: true}
	if !r.primaryKey || !r.lacksValue(problem.field) || r.build(event).found() {
		return nil
	}
	return event
}

func (r *eventReader) lacksValue(name string) bool {
	f := r.field(name)
	return f != nil && f.state == fieldNull
}
