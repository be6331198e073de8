package queries

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

var logStart = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// fields holds the JSON of each.
type fields map[string]json.RawMessage

// history is a log, with the live rows that it has led to. It knows the rules of ids and versions apart from pgjoin.
type history struct {
	*rand.Rand
	log []ingest.Stored
	// live has each event's rows by their ids.
	live     map[string]map[string]fields
	versions map[string]int
}

func newHistory(seed uint64) *history {
	return &history{
		Rand: rand.New(rand.NewPCG(seed, 2)), versions: map[string]int{},
		live: map[string]map[string]fields{"a": {}, "b": {}, "c": {}, "d": {}},
	}
}

func (h *history) now() time.Time { return logStart.Add(time.Duration(len(h.log)) * 20 * time.Minute) }

func (h *history) pick(options ...string) json.RawMessage {
	return json.RawMessage(oneOf(h.Rand, options...))
}

func (h *history) row(event string) fields {
	row := fields{
		"id": fmt.Append(nil, h.IntN(16)), "n": fmt.Append(nil, h.IntN(3)), "v": fmt.Append(nil, len(h.log)/10+h.IntN(3)),
		"k":     h.pick("0", "1", "1", "2", "3", "4", "5", "6", "null"),
		"g":     h.pick(`"a"`, `"b"`, `"c"`, `"B"`, `"bb"`, `"a rather long text, which is hashed"`, "null"),
		"x":     h.pick("0", "1", "1.0", "2", "2.50", "3", "-1.125", "4", "5", "null"),
		"at":    fmt.Appendf(nil, "%q", logStart.Add(time.Duration(h.IntN(50))*time.Hour).Format(time.RFC3339)),
		"ok":    h.pick("true", "false", "null"),
		"items": h.pick(`[]`, `null`, `[{"q":1,"s":"a"}]`, `[{"q":2,"s":"b"},{"q":2,"s":"b"},{"s":"c"}]`),
	}
	switch event {
	case "b":
		row["k"] = fmt.Append(nil, h.IntN(6))
	case "d":
		row["g"], row["k"], row["x"] = h.pick(`"a"`, `"b"`, `"c"`, `"B"`, `"bb"`, `"e"`), h.pick("1", "1.0", "2.00", "2.5", "3", "null"), h.pick("1", "2", "3", "4", "null")
	}
	if event != "b" && h.IntN(12) == 0 {
		delete(row, oneOf(h.Rand, "k", "at", "x"))
	}
	return row
}

// add appends a message: a new row, a correction, a repeat of an earlier message, or a delete that has only the id.
func (h *history) add() {
	event := oneOf(h.Rand, "a", "a", "a", "b", "b", "b", "c", "d")
	row := h.row(event)
	switch choice := h.IntN(10); {
	case choice == 0 && len(h.log) > 0:
		earlier := oneOf(h.Rand, h.log...)
		event, row = earlier.Subject[len("events."):], fields{}
		_ = json.Unmarshal(earlier.Body, &row) // It was marshalled below.
	case choice <= 2 && event != "c":
		whole := row
		row = fields{"_op": json.RawMessage(`"delete"`)}
		for _, name := range map[string][]string{"a": {"id"}, "b": {"k", "n", "v"}, "d": {"g"}}[event] {
			row[name] = whole[name]
		}
	}
	body, _ := json.Marshal(row) // Each value is JSON.
	h.log = append(h.log, ingest.Stored{Message: catalog.Message{Subject: "events." + event, Body: body}, Seq: uint64(len(h.log) + 1)})
	h.log[len(h.log)-1].StoredAt = h.now()
	h.apply(event, row)
}

func (h *history) apply(event string, row fields) {
	id := map[string]string{"a": string(row["id"]), "b": string(row["k"]) + "/" + string(row["n"]), "c": fmt.Sprint(len(h.log)), "d": string(row["g"])}[event]
	if event == "b" {
		var version int
		_ = json.Unmarshal(row["v"], &version) // It is a number.
		last, seen := h.versions[id]
		if seen && (version < last || version == last && h.live[event][id] == nil) {
			return
		}
		h.versions[id] = version
	}
	if h.live[event][id] = row; row["_op"] != nil || event == "d" && string(row["x"]) == "3" {
		delete(h.live[event], id)
	}
}
