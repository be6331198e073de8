package decode

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// recentMessages is how many in a row must lack a field, or have no time to round, for a warning to start or end.
const recentMessages = 100

// Watch is what a decoder remembers of a field in order to warn of it. It is stored with a lane's lease.
type Watch struct {
	// Absent counts the latest messages that lacked the field, and Longest is the longest such run that has ended.
	Absent  int `json:"absent,omitempty"`
	Longest int `json:"longest,omitempty"`
	// Rounded counts down the messages until a rounded time is no longer recent.
	Rounded int `json:"rounded,omitempty"`
}

// missed allows far longer for a field that has been away and come back, which shows that it is optional.
func (w Watch) missed() bool {
	if w.Longest == 0 {
		return w.Absent >= recentMessages
	}
	const least, factor, most = 1000, 20, 100_000
	return w.Absent >= min(max(least, factor*w.Longest), most)
}

// Absence is a declared field, and the path at which messages lack it.
type Absence struct{ Event, Field, Path string }

// Warning says that data goes missing though no message is rejected. Its text stays the same while its cause does.
type Warning struct {
	Text string
	// Absence is zero unless the cause is one.
	Absence
}

// tally notes which fields the message at hand has, and which lost digits. A delete needs none but its key and id, and is not tallied.
func (r *eventReader) tally() {
	r.tallied++
	for _, f := range r.fields {
		w := &f.watch
		if f.state == fieldAbsent {
			w.Absent++
		} else if w.Absent > 0 {
			w.Absent, w.Longest = 0, max(w.Longest, w.Absent)
		}
		if f.rounded {
			w.Rounded, f.rounded, f.roundedUntold = recentMessages, false, true
		} else if w.Rounded > 0 {
			w.Rounded--
		}
	}
}

// eachField visits the fields in a fixed order.
func (d *Decoder) eachField(visit func(*eventReader, *field)) {
	for _, name := range slices.Sorted(maps.Keys(d.readers)) {
		if r := d.readers[name]; r != nil {
			for _, f := range r.fields {
				visit(r, f)
			}
		}
	}
}

// watchKey changes with the field's `from`, so that mending that ends its warning at once.
func watchKey(r *eventReader, f *field) string {
	key := []string{r.name, f.name}
	for _, p := range f.places {
		key = append(key, p.literal.name)
	}
	return strings.Join(key, " ")
}

// Watches gives what Resume takes. It leaves out the fields of which there is nothing to remember.
func (d *Decoder) Watches() map[string]Watch {
	watches := map[string]Watch{}
	d.eachField(func(r *eventReader, f *field) {
		if f.watch != (Watch{}) {
			watches[watchKey(r, f)] = f.watch
		}
	})
	return watches
}

// Resume goes on from an earlier decoder of the lane.
func (d *Decoder) Resume(watches map[string]Watch) {
	d.eachField(func(r *eventReader, f *field) { f.watch = watches[watchKey(r, f)] })
}

// Unseen lists the fields that every message so far has lacked, however few there were.
func (d *Decoder) Unseen() (all []Absence) {
	d.eachField(func(r *eventReader, f *field) {
		if r.tallied > 0 && f.watch.Absent >= r.tallied {
			all = append(all, Absence{r.name, f.name, f.lacks})
		}
	})
	return all
}

// Warnings gives those that hold now, and one for each field whose time was rounded since the last call.
func (d *Decoder) Warnings() (all []Warning) {
	d.eachField(func(r *eventReader, f *field) {
		name, w := r.name+"."+f.name, &f.watch
		if w.missed() {
			text := fmt.Sprintf("no recent %q message has %s, so %s is null; check the field's name and its `from`", r.name, f.paths(), name)
			all = append(all, Warning{text, Absence{r.name, f.name, f.lacks}})
		}

		if w.Rounded > 0 || f.roundedUntold {
			f.roundedUntold = false
			text := name + " has digits below a microsecond, which are rounded away"
			if slices.Contains(r.id, f) {
				text += ", so two events may get one id, and one replace the other"
			}
			all = append(all, Warning{Text: text + "; to keep them, declare the field as text, or as bigint if it is a count"})
		}

		// The definition's parser refuses this, but the first release's did not.
		inEnvelope := func(p place) bool { return strings.HasPrefix(p.literal.name, definition.EnvelopePrefix) }
		if d.envelope == nil && d.source.Elements == "" && slices.ContainsFunc(f.places, inEnvelope) {
			all = append(all, Warning{Text: fmt.Sprintf("%s is read from %s, but source %s has no envelope; "+
				"give the source an `envelope`, or remove the %s", name, f.paths(), d.source.Name, definition.EnvelopePrefix)})
		}
	})
	return all
}

func (f *field) paths() string {
	quoted := make([]string, len(f.places))
	for i, p := range f.places {
		quoted[i] = fmt.Sprintf("%q", p.literal.name)
	}
	return strings.Join(quoted, " and ")
}
