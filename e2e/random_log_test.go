package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
)

// history is a log, and the stream time that passes after its last message. The end of the input may be its last entry.
type history struct {
	messages []ref.Message
	until    time.Duration
}

// author writes one log. Each has habits of its own, so that some logs cross a TTL or a cutoff at every turn and
// others hardly ever.
type author struct {
	dice
	join                      *randomJoin
	keys, ids, calm, disorder int
	// insistent authors write many versions of a row, which a batch merges.
	insistent bool
	// now is the event time, in units, around which events are dated.
	now int
}

func drawHistory(d dice, j *randomJoin) history {
	a := author{
		dice: d, join: j, keys: pick(d, 1, 1, 2, 2, 4), ids: pick(d, 2, 4, 8, 20),
		calm: pick(d, 2, 3, 6, 16), disorder: pick(d, 1, 2, 4), insistent: d.oneIn(4),
	}
	var h history
	for range d.between(20, 45) {
		if d.oneIn(a.calm) {
			h.until += time.Duration(pick(d, 1, 1, 1, 1, 2, 2, 3, 5, 8, 20)) * time.Second
		}
		if j.MaxAhead.Valid || j.QuietAfter.Valid {
			a.now = int(h.until / time.Second)
		} else if d.oneIn(2) {
			a.now++
		}
		m := a.message()
		if n := len(h.messages); n > 0 && d.oneIn(4) {
			m = a.vary(h.messages[n-d.between(1, min(n, pick(d, 4, n)))])
		}
		if n := len(h.messages); n > 0 && a.insistent && !d.oneIn(3) {
			m = a.revise(h.messages[n-d.between(1, min(n, 2))])
		}
		m.Stored = h.until
		h.messages = append(h.messages, m)
	}
	h.until += time.Duration(pick(d, 0, 0, 1, 2, 3, 6, 12, 40)) * time.Second
	if d.oneIn(3) {
		h.messages = append(h.messages, ref.Message{Stored: h.until, End: true})
	}
	return h
}

// drawBurst makes versions of a few rows take turns while no time passes, which is when a batch merges most.
func drawBurst(d dice, j *randomJoin) (h history) {
	a := author{dice: d, join: j, keys: 1, ids: 3, disorder: 1}
	var rows []ref.Message
	for range 40 {
		if len(rows) == 0 || d.oneIn(6) {
			rows = append(rows, a.message())
		}
		row := &rows[len(rows)-d.between(1, min(len(rows), 3))]
		*row = a.revise(*row)
		h.messages = append(h.messages, *row)
	}
	h.until = time.Duration(pick(d, 0, 6, 40)) * time.Second
	return h
}

func (a author) message() ref.Message {
	if a.oneIn(40) {
		return ref.Message{Unreadable: pick(a.dice, ref.Invalid, ref.UnknownType), Side: a.side()}
	}
	m := ref.Message{Side: a.side(), Delete: a.oneIn(10), Fields: ref.Fields{}}
	put := func(name string, value ref.Value, nullOneIn int) {
		switch {
		case !a.oneIn(nullOneIn):
			m.Fields[name] = value
		case !a.oneIn(4):
			m.Fields[name] = ref.Value{}
		}
	}
	put("k", a.number(1, a.keys), 20)
	put("k2", a.number(1, min(a.keys, 2)), 30)
	put("id", a.number(1, a.ids), 40)
	put("v", a.number(1, 4), 8)
	if !m.Delete {
		put("g", a.number(1, 2), 5)
		put("x", a.number(-1, 4), 8)
	}
	if a.join.unit != 0 && (!m.Delete || a.oneIn(2)) {
		put("t", a.instant(-a.disorder, 1), 25)
		put("e", a.instant(-1, 5), 6)
	}
	return m
}

func (a author) side() ref.Side {
	if a.join.SelfJoin {
		return ref.Left
	}
	return pick(a.dice, ref.Left, ref.Right)
}

func (a author) number(low, high int) ref.Value { return ref.Int(int64(a.between(low, high))) }

// instant draws a time near now. A timestamptz is sometimes one tick off, to stand on either side of a bound.
func (a author) instant(low, high int) ref.Value {
	t := int64(a.now+a.between(low, high)) * a.join.unit
	if a.join.unit == second {
		t += pick[int64](a.dice, 0, 0, 0, 0, 1, -1)
	}
	return ref.Int(t)
}

// vary makes a repeat of an earlier message, or a correction, another version or a delete of its row.
func (a author) vary(m ref.Message) ref.Message {
	if m.Fields == nil {
		return m
	}
	m.Fields = maps.Clone(m.Fields)
	switch pick(a.dice, "repeat", "correct", "delete", "version", "move") {
	case "correct":
		m.Delete, m.Fields["x"] = false, a.number(-1, 4)
	case "delete":
		m.Delete = true
		if a.oneIn(2) {
			delete(m.Fields, "t")
		}
	case "version":
		m.Fields["v"] = ref.Int(m.Fields["v"].N + pick[int64](a.dice, 1, -1))
	case "move":
		if a.join.unit != 0 {
			m.Delete, m.Fields["t"] = false, a.instant(-a.disorder, 1)
		}
	}
	return m
}

// revise makes a version of a message's row that differs at most in its amount and its version.
func (a author) revise(m ref.Message) ref.Message {
	if m.Fields != nil {
		m.Fields = maps.Clone(m.Fields)
		m.Delete, m.Fields["x"] = false, a.number(2, 4)
		m.Fields["v"] = ref.Int(m.Fields["v"].N + pick[int64](a.dice, 0, 0, 1, 1, -1))
	}
	return m
}

// wire gives the subject and the body that stand for a message.
func (j *randomJoin) wire(m ref.Message) (subject, body string) {
	subject = "events." + eventNames[m.Side]
	switch m.Unreadable {
	case ref.UnknownType:
		return "events.other", `{"k":1,"id":1}`
	case ref.Invalid:
		return subject, [2]string{`{"k":1,`, `{"k":1,"k2":1,"id":1,"x":"many"}`}[m.Side]
	}
	var members []string
	if m.Delete {
		members = append(members, `"_op":"delete"`)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
		value := m.Fields[name]
		text := value.String()
		if j.unit == second && value.Valid && (name == "t" || name == "e") {
			text = logStart.Add(time.Duration(value.N) * time.Microsecond).Format(`"` + time.RFC3339Nano + `"`)
		}
		members = append(members, fmt.Sprintf("%q:%s", name, text))
	}
	return subject, "{" + strings.Join(members, ",") + "}"
}

// transcript spells a history for a reader.
func (j *randomJoin) transcript(h history) string {
	var text strings.Builder
	for _, m := range h.messages {
		subject, body := j.wire(m)
		if m.End {
			subject, body = "end of", "input"
		}
		fmt.Fprintf(&text, "%4.0fs %s %s\n", m.Stored.Seconds(), subject, body)
	}
	fmt.Fprintf(&text, "%4.0fs last tick\n", h.until.Seconds())
	return text.String()
}

// first is the history as it stood after n messages.
func (h history) first(n int) history { return history{h.messages[:n], h.messages[n-1].Stored} }

// shorten drops every message that a failure can do without.
func (h history) shorten(fails func(history) bool) history {
	for size := len(h.messages) / 2; size > 0; {
		before := len(h.messages)
		for end := before; end >= size; end -= size {
			shorter := history{slices.Delete(slices.Clone(h.messages), end-size, end), h.until}
			if len(shorter.messages) > 0 && fails(shorter) {
				h = shorter
			}
		}
		if size > 1 || len(h.messages) == before {
			size /= 2
		}
	}
	if n := len(h.messages); n > 0 {
		if sooner := h.first(n); fails(sooner) {
			return sooner
		}
	}
	return h
}
