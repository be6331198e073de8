package conn

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// spelling removes what NATS allows to vary in a transform's destination.
var spelling = strings.NewReplacer(" ", "", "Partition", "partition", "Wildcard", "wildcard")

// CheckMapping fails, with the command that fixes it, unless a stream makes the lanes that a source expects.
func CheckMapping(config jetstream.StreamConfig, source definition.Source) error {
	var has definition.Mapping
	if t := config.SubjectTransform; t != nil {
		has = definition.Mapping{From: cmp.Or(t.Source, ">"), To: t.Destination}
	}
	want := source.Mapping()
	if source.Split.Count == 0 {
		if !strings.HasPrefix(has.To, definition.LanePrefix+".") || !overlap(source.Subjects, []string{has.From}) {
			return nil
		}
		return fmt.Errorf("stream %s splits %s into lanes (%s), but source %s has no `lanes: {count, token}`; use a "+
			"definition that has, or stop the splitting with `nats stream edit %[1]s --no-transform`",
			config.Name, has.From, has.To, source.Name)
	}

	var cause string
	switch {
	case config.MaxMsgsPerSubject > 0:
		return fmt.Errorf("source %s has lanes, in which many keys share a subject, but stream %s keeps only %d messages "+
			"on each; lift that with `nats stream edit %[2]s --max-msgs-per-subject=-1`", source.Name, config.Name, config.MaxMsgsPerSubject)
	case has.From == want.From && spelling.Replace(has.To) == spelling.Replace(want.To):
		return nil
	case config.Mirror != nil:
		return fmt.Errorf("source %s has %d lanes, but stream %s is a mirror; create a stream that sources from it "+
			"(`nats stream add %[3]s_LANES --source %[3]s%[4]s --defaults`) and name that one in the source",
			source.Name, source.Split.Count, config.Name, transformFlags(want))
	case has.To == "":
		cause = "has no subject transform to make them; add it"
	default:
		cause = fmt.Sprintf("maps %s to %s; correct `lanes`, or replace that transform", has.From, has.To)
	}
	return fmt.Errorf("source %s has %d lanes by token %d, but stream %s %s with `nats stream edit %[4]s%[6]s`. "+
		"That stores new messages under other subjects, without the key, also for the stream's other consumers",
		source.Name, source.Split.Count, source.Split.Token, config.Name, cause, transformFlags(want))
}

// transformFlags gives the `nats` tool's flags for a mapping, after a space.
func transformFlags(m definition.Mapping) string {
	if m.From == "" {
		return ""
	}
	return fmt.Sprintf(" --transform-source '%s' --transform-destination '%s'", m.From, m.To)
}

// Erased gives a filter of the source that stored messages may have matched as published, but miss since a transform
// took their key out, and how many such messages the stream holds.
func Erased(ctx context.Context, stream jetstream.Stream, source definition.Source) (filter string, count uint64, err error) {
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(definition.LanePrefix+".*.>"))
	if err != nil {
		return "", 0, fmt.Errorf("list the marked subjects of stream %s: %w", source.Stream, err)
	}
	filters := source.Subjects
	if source.Split.Count == 0 {
		filters = slices.Concat(source.Lanes...)
	}
	first := len(filters)
	for stored, messages := range info.State.Subjects {
		tokens := strings.Split(stored, ".")[2:]
		if overlap(filters, []string{strings.Join(tokens, ".")}) {
			continue
		}
		for i, token := range tokens {
			if token == "_" {
				tokens[i] = "*"
			}
		}
		published := strings.Join(tokens, ".")
		if i := slices.IndexFunc(filters, func(f string) bool { return definition.Overlaps(f, published) }); i >= 0 {
			first, count = min(first, i), count+messages
			filter = filters[first]
		}
	}
	return filter, count, nil
}
