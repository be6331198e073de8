package decode

import "github.com/pgjoin/pgjoin/internal/model/catalog"

// The headers of an entry that has gone: by a delete or a purge, or by the server's doing, as when it has expired.
const (
	operationHeader = "KV-Operation"
	markerHeader    = "Nats-Marker-Reason"
)

// bucket reads the entries of a key-value bucket.
type bucket struct{ *Decoder }

func (b bucket) decode(msg catalog.Message, h headers) Result {
	reader, result := b.reader(b.source.Events[0])
	if reader == nil {
		return result
	}
	gone := len(msg.Header[operationHeader])+len(msg.Header[markerHeader]) > 0
	if !gone {
		if problem := b.scan(reader, msg.Body, h); problem.found() {
			result = reject(reader.name, problem)
		} else if result = b.event(reader, h); result.Rejection == nil {
			return result
		}
	}
	// An entry that cannot be read has still replaced the one before it.
	b.scan(reader, []byte("{}"), h)
	h.op = opDelete
	deletion := b.event(reader, h)
	if gone {
		return deletion
	}
	if deletion.Rejection == nil {
		result.Vacated = &deletion.Event
	}
	return result
}
