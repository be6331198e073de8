package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	publishTimeout = 10 * time.Second
	mostBodyBytes  = 8 << 20
	mostEvents     = 10_000
	// headerRoom is kept free in each message for its id and its event's name.
	headerRoom = 512
)

type receipt struct {
	Stored   int         `json:"stored"`
	Rejected []rejection `json:"rejected"`
}

// rejection is a published event that a join will keep as a dead letter.
type rejection struct {
	Index  int            `json:"index"`
	Join   string         `json:"join"`
	Reason catalog.Reason `json:"reason"`
	Field  string         `json:"field"`
	Detail string         `json:"detail"`
}

func (b *backend) events(w http.ResponseWriter, r *http.Request) error {
	free, err := take(b.posts, w, "requests to publish")
	if err != nil {
		return err
	}
	defer free()
	events := publish.Events{Event: r.URL.Query().Get("event")}
	events.Bodies, err = readEvents(http.MaxBytesReader(w, r.Body, mostBodyBytes), int(b.js.Conn().MaxPayload())-headerRoom)
	if err != nil {
		return err
	}
	var joins []procedures.Entry
	err = b.read(r.Context(), func(ctx context.Context, tx pgx.Tx) (err error) {
		joins, err = procedures.Catalog(ctx, tx)
		return err
	})
	if err != nil {
		return err
	}
	if names := publish.EventNames(joins); len(names) == 0 {
		return refuse(http.StatusConflict, "no join reads any event; run `pgjoin migrate up`")
	} else if events.Event != "" && !slices.Contains(names, events.Event) {
		return refuse(http.StatusBadRequest, "there is no event named %q; the joins' sources have %q", events.Event, names)
	}
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		events.ID = messageID(key, events)
	}

	// Reading the body and the catalog may have used up the server's own deadline.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * publishTimeout))
	ctx, cancel := context.WithTimeout(r.Context(), publishTimeout)
	defer cancel()
	producer, err := publish.NewProducer(b.js, publish.SourcesOf(joins), joins)
	if err != nil {
		return err
	}
	stored, problems, err := producer.Send(ctx, events)
	if err != nil {
		return refuse(http.StatusBadGateway, "NATS acknowledged %d of %d events, and may have stored more: %v", stored, len(events.Bodies), err)
	}
	done := receipt{Stored: stored, Rejected: []rejection{}}
	for _, p := range problems {
		done.Rejected = append(done.Rejected, rejection{p.Place.Line, p.Join, p.Reason, p.Field, p.Detail})
	}
	return answer(w, http.StatusOK, done)
}

// messageID includes the events, so a key that is used again by mistake drops none. Its form must not change, since a
// retry may reach a worker of another release.
func messageID(key string, events publish.Events) string {
	name := strings.TrimPrefix(events.Event+"=-", "=")
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s\n", key, name, bytes.Join(events.Bodies, []byte("\n")))))
}

// readEvents turns an object, an array or JSON Lines into a compact object for each event. It takes all or none.
func readEvents(from io.Reader, mostBytes int) (events [][]byte, err error) {
	body, err := io.ReadAll(from)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is over %d bytes; send it in parts", mostBodyBytes)
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "read the body: %v", err)
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	decoder, array := json.NewDecoder(bytes.NewReader(decode.MaskNonFinite(body))), bytes.HasPrefix(body, []byte("["))
	if array {
		_, _ = decoder.Token() // The bracket.
	}
	for decoder.More() {
		var out bytes.Buffer
		var event json.RawMessage
		if err = decoder.Decode(&event); err == nil {
			end := int(decoder.InputOffset())
			// It fails only on a bare NaN or infinity, and such an event goes as it was written.
			if written := body[end-len(event) : end]; json.Compact(&out, written) != nil {
				out.Write(written)
			}
		}
		switch {
		case err != nil:
			return nil, refuse(http.StatusBadRequest, "the event at index %d is not JSON: %v", len(events), err)
		case event[0] != '{' || !utf8.Valid(event):
			return nil, refuse(http.StatusBadRequest, "the event at index %d is not a JSON object in UTF-8", len(events))
		case out.Len() > mostBytes:
			return nil, refuse(http.StatusRequestEntityTooLarge, "the event at index %d is over the %d bytes that NATS takes", len(events), mostBytes)
		case len(events) == mostEvents:
			return nil, refuse(http.StatusRequestEntityTooLarge, "the body has over %d events; send it in parts", mostEvents)
		}
		events = append(events, out.Bytes())
	}
	rest := string(bytes.TrimSpace(body[decoder.InputOffset():]))
	if len(events) == 0 || array && rest != "]" || !array && rest != "" {
		return nil, refuse(http.StatusBadRequest, "the body must be one JSON event, one whole array of them, or JSON Lines")
	}
	return events, nil
}
