package files

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"

	"github.com/pgjoin/pgjoin/internal/publish"
)

// places finds the line that a message came from, by stream.
type places map[string]*spans

// spans are kept in a temporary file, since an input with blank lines or mixed streams has one for each record.
type spans struct {
	// inputs holds each file's place, without a line.
	inputs []publish.Place
	last   span
	file   *os.File
	writer *bufio.Writer
	count  int
	err    error
}

// span is a run of consecutive messages from consecutive lines.
type span struct {
	Seq, Length uint64
	Input, Line int64
}

var spanBytes = int64(binary.Size(span{}))

func (p places) add(stream string, seq uint64, place publish.Place) {
	s := p[stream]
	if s == nil {
		s = &spans{}
		p[stream] = s
	}
	if s.last.Length > 0 {
		if seq == s.last.Seq+s.last.Length && place == s.place(s.last, seq) {
			s.last.Length++
			return
		}
		s.spill()
	}
	line := place.Line
	if place.Line = 0; !slices.Contains(s.inputs, place) {
		s.inputs = append(s.inputs, place)
	}
	s.last = span{seq, 1, int64(slices.Index(s.inputs, place)), int64(line)}
}

func (s *spans) spill() {
	if s.file == nil && s.err == nil {
		if s.file, s.err = os.CreateTemp("", "pgjoin-lines-"); s.err == nil {
			// Where an open file can be removed, not even a kill leaves it behind.
			_ = os.Remove(s.file.Name())
			s.writer = bufio.NewWriter(s.file)
		}
	}
	if s.err == nil {
		s.err = binary.Write(s.writer, binary.LittleEndian, s.last)
		s.count++
	}
}

func (p places) find(stream string, seq uint64) (place publish.Place, found bool, err error) {
	s := p[stream]
	if s == nil {
		return place, false, nil
	}
	if s.writer != nil {
		s.err = cmp.Or(s.err, s.writer.Flush())
	}
	at := s.at(sort.Search(s.count, func(i int) bool { at := s.at(i); return seq < at.Seq+at.Length }))
	if s.err != nil {
		return place, false, fmt.Errorf("keep the input's line numbers: %w", s.err)
	}
	if seq < at.Seq || seq >= at.Seq+at.Length {
		return place, false, nil
	}
	return s.place(at, seq), true, nil
}

func (s *spans) at(i int) (at span) {
	if i == s.count {
		return s.last
	}
	s.err = cmp.Or(s.err, binary.Read(io.NewSectionReader(s.file, int64(i)*spanBytes, spanBytes), binary.LittleEndian, &at))
	return at
}

func (s *spans) place(at span, seq uint64) publish.Place {
	place := s.inputs[at.Input]
	place.Line = int(at.Line) + int(seq-at.Seq)
	return place
}

// discard removes the temporary files, whose errors no longer matter.
func (p places) discard() {
	for stream, s := range p {
		if s.file != nil {
			_ = s.file.Close()
			_ = os.Remove(s.file.Name())
		}
		delete(p, stream)
	}
}
