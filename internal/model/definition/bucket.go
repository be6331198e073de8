package definition

import (
	"regexp"
	"slices"
	"strings"
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// bucketTokens is how many tokens of a subject come before an entry's key.
const bucketTokens = 2

// IsBucket reports whether the source is the stream behind a key-value bucket.
func (s Source) IsBucket() bool { return s.Envelope == KeyValue }

// Bucket is the name of that.
func (s Source) Bucket() string { return strings.TrimPrefix(s.Stream, "KV_") }

// attachBucket gives an event a source of its own, under a name that none of the file's can have.
func (p *parser) attachBucket(e *Event, o object) {
	v := o.get("bucket")
	bucket, ok := v.text()
	if ok && !bucketName.MatchString(bucket) {
		v.fail("%q cannot name a bucket; use letters, digits, - and _", bucket)
	}
	o.need("id", "name the field that holds an entry's key")
	o.forbid("does not go with bucket; remove it", "source", "version")
	e.Bucket, e.Source = bucket, "$KV."+e.Name
	subjects := []string{"$KV." + bucket + ".>"}
	p.sources = append(p.sources, Source{
		Name: e.Source, Stream: "KV_" + bucket, Subjects: subjects, Lanes: [][]string{subjects}, Envelope: KeyValue, Events: []string{e.Name},
	})
}

// readIDFromKey gives each field of the id a token of the entry's key, and the last one the rest. A delete has nothing else.
func readIDFromKey(e *Event, id value) {
	for i := range e.Fields {
		f := &e.Fields[i]
		n := slices.Index(e.ID, f.Name)
		if n < 0 {
			continue
		}
		if len(f.From) > 0 || f.Outside != (Outside{}) {
			id.fail("%s is read from an entry's key; remove its from", f.Name)
		}
		f.Outside = Outside{Token: bucketTokens + 1 + n, Rest: n == len(e.ID)-1}
	}
}
