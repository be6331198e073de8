package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
)

// search is that of one stream.
type search struct {
	matchers []*matcher
	// found has the messages to erase, by their sequence. One is true unless it also holds other events.
	found map[uint64]bool
	// suspects are those that no join has been seen to read as the person's.
	suspects map[uint64]catalog.Message
}

// findMessages gives those that can be deleted, by the name of their stream.
func (e *erasure) findMessages(ctx context.Context) (map[string][]uint64, error) {
	searches := map[string]*search{}
	for _, join := range e.joins {
		if e.JetStream == nil || len(join.Spec.Sources) == 0 {
			continue
		}
		rows, err := join.FindIDs(ctx, e.Erasure)
		if err != nil {
			return nil, fmt.Errorf("search %s: %w", join.Name, err)
		}
		for _, lane := range join.Spec.Lanes {
			source := join.Spec.SourceOf(lane)
			if lane.Source == "" || source.IsBucket() {
				continue
			}
			searches[source.Stream] = cmp.Or(searches[source.Stream], &search{found: map[uint64]bool{}, suspects: map[uint64]catalog.Message{}})
			e.state.Store(new("reading stream " + source.Stream + " for " + join.Name))
			m, err := e.newMatcher(ctx, join, lane, rows)
			if err == nil {
				err = e.scan(ctx, m, lane, searches[source.Stream])
			}
			if err != nil {
				return nil, fmt.Errorf("read stream %s: %w", source.Stream, err)
			}
		}
	}
	whole := map[string][]uint64{}
	for _, stream := range slices.Sorted(maps.Keys(searches)) {
		var shared []uint64
		whole[stream], shared = searches[stream].outcome()
		e.report.count("stream "+stream, "messages").Rows = int64(len(whole[stream]))
		if shared != nil {
			e.report.remains("stream %s keeps the value in %s, which also hold other events: %.200s", stream, term.Count(int64(len(shared)), "message"), fmt.Sprint(shared))
		}
	}
	maps.DeleteFunc(whole, func(_ string, seqs []uint64) bool { return seqs == nil })
	return whole, nil
}

// scan reads a lane's messages as its join does.
func (e *erasure) scan(ctx context.Context, m *matcher, lane catalog.Lane, s *search) error {
	s.matchers = append(s.matchers, m)
	stream, err := e.JetStream.Stream(ctx, m.source.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	picked, err := conn.FindLane(ctx, stream, m.source, lane)
	if err != nil {
		return err
	}
	scan, err := conn.OpenScan(ctx, e.JetStream, stream, picked, 0)
	if err != nil {
		return err
	}
	defer scan.Close(ctx)
	return scan.ReadTo(ctx, stream.CachedInfo().State.LastSeq, func(msg catalog.Message) error {
		if findings := m.findings(msg); slices.Contains(findings, theirs) {
			s.found[msg.Seq] = s.found[msg.Seq] || isAllTheirs(findings)
		} else if slices.Contains(findings, suspect) {
			s.suspects[msg.Seq] = msg
		}
		return nil
	})
}

func isAllTheirs(findings []finding) bool {
	return !slices.Contains(findings, others) && !slices.Contains(findings, unread)
}

// outcome spares a message that one join rejects if another reads it as someone else's.
func (s *search) outcome() (whole, shared []uint64) {
	for seq, msg := range s.suspects {
		if _, known := s.found[seq]; !known {
			s.found[seq] = !slices.ContainsFunc(s.matchers, func(m *matcher) bool {
				findings := m.findings(msg)
				takes := slices.ContainsFunc(m.source.Subjects, func(filter string) bool { return definition.Overlaps(filter, msg.Subject) })
				return takes && (slices.Contains(findings, others) || slices.Contains(findings, suspect) && !isAllTheirs(findings))
			})
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(s.found)) {
		if s.found[seq] {
			whole = append(whole, seq)
		} else {
			shared = append(shared, seq)
		}
	}
	return whole, shared
}

// deleteMessages notes the messages first, so that no lane takes their gaps for losses.
func (e *erasure) deleteMessages(ctx context.Context) error {
	found, err := e.findMessages(ctx)
	if err != nil {
		return err
	}
	for name, seqs := range found {
		e.state.Store(new("deleting from stream " + name))
		stream, err := e.JetStream.Stream(ctx, name)
		if err == nil && stream.CachedInfo().Config.DenyDelete {
			err = errors.New("it denies deletes; run this without --from-stream")
		}
		if err == nil {
			err = conn.Exec(ctx, e.Pool, "SELECT pgjoin._note_erased_messages($1, $2)", name, seqs)
		}
		for i := 0; i < len(seqs) && err == nil; i++ {
			if err = stream.SecureDeleteMsg(ctx, seqs[i]); err != nil {
				// The stream's limits may have taken it meanwhile.
				if _, lookup := stream.GetMsg(ctx, seqs[i]); errors.Is(lookup, jetstream.ErrMsgNotFound) {
					err = nil
				}
			}
		}
		if err != nil {
			return fmt.Errorf("delete from stream %s: %w", name, err)
		}
	}
	return nil
}
