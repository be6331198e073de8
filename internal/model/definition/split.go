package definition

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Streams hold these, so they must never change.
const (
	// LanePrefix marks a subject that a stream has mapped: LanePrefix.BUCKET.SUBJECT. A filter cannot exclude
	// anything, so only a mark in front lets a reader ask for the messages that have none.
	LanePrefix = "_pgjoin"
	// Buckets is how many parts NATS makes, whatever the count of lanes, so that the count can change without
	// touching the stream. A bucket's lane is its number modulo the count.
	Buckets = 64
)

// Split divides a source into lanes by a hash of one subject token.
type Split struct {
	Count int `json:"count"`
	// Token counts subject tokens from 1.
	Token int `json:"token"`
}

// Mapping is the subject transform that a split source needs on its stream.
type Mapping struct{ From, To string }

// Marked gives the filters under which subjects are stored in a bucket, which may be *.
func Marked(bucket string, subjects []string) []string {
	marked := make([]string, len(subjects))
	for i, subject := range subjects {
		marked[i] = strings.Join([]string{LanePrefix, bucket, subject}, ".")
	}
	return marked
}

// KeyedSubjects narrows a split source's subjects to those that have the key's token.
func (s Source) KeyedSubjects() []string {
	keyed := make([]string, len(s.Subjects))
	for i, subject := range s.Subjects {
		keyed[i] = strings.Join(s.keyedTokens(subject), ".")
	}
	return keyed
}

// keyedTokens spells out a > that hides the key or the type, because partition() sees only a *.
func (s Source) keyedTokens(subject string) []string {
	tokens := strings.Split(subject, ".")
	last, needed := len(tokens)-1, max(s.Split.Token, s.TypeFrom.Token)
	if tokens[last] == ">" && last < needed {
		return append(tokens[:last], slices.Repeat([]string{"*"}, needed-last)...)
	}
	return tokens
}

// Mapping is zero unless the source is split. A stream has one transform, so its pattern covers all the subjects.
func (s Source) Mapping() Mapping {
	if s.Split.Count == 0 {
		return Mapping{}
	}
	from := s.keyedTokens(s.Subjects[0])
	for _, subject := range s.Subjects[1:] {
		for i, token := range s.keyedTokens(subject) {
			if token != from[i] {
				from[i] = "*"
			}
		}
	}
	to := slices.Clone(from)
	var wildcards, key int
	for i, token := range from {
		if token == "*" {
			wildcards++
			to[i] = fmt.Sprintf("{{wildcard(%d)}}", wildcards)
		}
		if i+1 == s.Split.Token {
			// With keys in its subjects, a stream's index outgrows memory, and filtered reads slow to a crawl.
			key, to[i] = wildcards, "_"
		}
	}
	return Mapping{
		From: strings.Join(from, "."),
		To:   fmt.Sprintf("%s.{{partition(%d,%d)}}.%s", LanePrefix, Buckets, key, strings.Join(to, ".")),
	}
}

// readSplit reads `lanes: {count, token, key_of}`. It leaves the source whole if that has a problem.
func (s *Source) readSplit(v value) {
	o := v.object("count", "token", "key_of")
	token := o.need("token", "say which subject token holds the key, counting from 1")
	s.Split = Split{
		Count: o.need("count", "say how many lanes to make").integer(2, Buckets, 0),
		Token: token.integer(1, maxSubjectToken, 0),
	}
	if s.Split.Token == 0 || !s.fitsKeyToken(token) || s.Split.Count == 0 {
		s.Split = Split{}
	}
	for _, item := range o.get("key_of").filledList() {
		name, _ := item.text()
		s.KeyOf = append(s.KeyOf, name)
	}
	v.p.splits[s.Name] = o
	s.Lanes = make([][]string, s.Split.Count)
	for lane := range s.Lanes {
		for bucket := lane; bucket < Buckets; bucket += s.Split.Count {
			s.Lanes[lane] = append(s.Lanes[lane], Marked(strconv.Itoa(bucket), s.Subjects)...)
		}
	}
}

func (s Source) fitsKeyToken(v value) bool {
	n := s.Split.Token
	if n == s.Naming().Token {
		v.fail("token %d names the event; put the key in another, or set type_from, such as {path: type}", n)
		return false
	}
	first := s.keyedTokens(s.Subjects[0])
	for _, subject := range s.Subjects {
		switch tokens := s.keyedTokens(subject); {
		case tokens[0] == "*" || tokens[0] != first[0] || tokens[0] == LanePrefix:
			v.fail("the subjects must all start with one word of your own, and %s does not; change it, or list the lanes' filters", subject)
		case len(tokens) < n || tokens[n-1] != "*":
			v.fail("%s has no wildcard at token %d; leave room for the key there with * or >", subject, n)
		case len(tokens) != len(first) || (tokens[len(tokens)-1] == ">") != (first[len(first)-1] == ">"):
			v.fail("%s and %s differ in length, and a stream maps only one pattern; give them the same number of tokens", s.Subjects[0], subject)
		default:
			continue
		}
		return false
	}
	return true
}

// checkSharing refuses a source that cannot be read from one stream with an earlier one.
func (s Source) checkSharing(v value, earlier Source) {
	if s.Stream != earlier.Stream {
		return
	}
	own, other := s.Mapping(), earlier.Mapping()
	_, takesOthers := overlapping(earlier.Subjects, own.From)
	_, isTaken := overlapping(s.Subjects, other.From)
	both := own.From != "" && other.From != ""
	if own != other && (both || own.From != "" && takesOthers || other.From != "" && isTaken) {
		v.failKey("needs another subject transform on stream %s than source %s, and a stream has one; give them the "+
			"same subjects and token, or a stream each", s.Stream, earlier.Name)
	}
}
