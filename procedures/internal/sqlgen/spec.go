package sqlgen

import (
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Raise a version whenever the SQL that it covers changes, or existing joins never get the change. A test checks that.
const (
	FunctionsVersion = 2
	LayoutVersion    = 2
	WireVersion      = 2
)

// Versions are those of the SQL that this package writes.
func Versions() catalog.Versions {
	return catalog.Versions{Functions: FunctionsVersion, Layout: LayoutVersion, Wire: WireVersion}
}

// Spec tells a worker how to feed a join.
func Spec(join definition.Join) catalog.Spec {
	spec := catalog.Spec{
		Version:    catalog.SpecVersion,
		Versions:   Versions(),
		Partitions: join.Partitions,
		Inputs:     inputs(join),
		Sources:    join.Sources,
		Feed:       join.Changes.Record,
		Timers:     join.Emit != definition.Emit{} || join.Delay != nil || join.DropResults,
	}
	if join.Kind == definition.Query {
		newFlow(join).describe(&spec)
	} else if join.Kind != definition.Custom {
		s := newStep(join)
		describeTargets(&spec, s.served())
		for i, in := range s.Inputs {
			in.describeRows(&spec.Inputs[i])
		}
		spec.Holdings = s.holdings()
	}
	if changes := join.Changes; changes.Subject != "" {
		spec.Publish = &catalog.Publish{Subject: changes.Subject, FromNow: changes.FromNow}
	}
	if join.UsesClock() {
		spec.Clock = &catalog.Clock{MaxAhead: join.MaxAhead, QuietAfter: join.QuietAfter, Steps: join.Delay != nil}
	}
	for _, source := range join.Sources {
		for n, subjects := range source.Lanes {
			carried := indexes(spec.Inputs, func(in catalog.Input) bool {
				return in.Upstream.Join == "" && in.Event.Source == source.Name && source.Carries(n, in.Event.Name)
			})
			lane := catalog.Lane{Source: source.Name, Subjects: subjects, Inputs: carried}
			if source.Split.Count > 0 {
				lane.Partition = n
			}
			spec.Lanes = append(spec.Lanes, lane)
		}
	}
	for i, input := range spec.Inputs {
		if input.Event.IsTable() {
			spec.Lanes = append(spec.Lanes, catalog.Lane{Mirror: input.Event.Mirror(), Inputs: []int{i}})
		}
		upstream := input.Upstream
		carried := indexes(spec.Inputs, func(in catalog.Input) bool { return in.Upstream.Join == upstream.Join })
		if upstream.Join == "" || carried[0] != i {
			continue
		}
		for partition := range upstream.Partitions {
			spec.Lanes = append(spec.Lanes, catalog.Lane{Upstream: upstream.Join, Partition: partition, Inputs: carried})
		}
	}
	return spec
}

func inputs(join definition.Join) []catalog.Input {
	if len(join.Inputs) > 0 {
		return mapped(join.Inputs, func(in definition.Side) catalog.Input {
			return catalog.Input{Event: in.Event, Upstream: in.Upstream, Routes: []catalog.Route{{Key: in.Key, Outer: join.Kind == definition.Query}}}
		})
	}
	input := func(side definition.Side, outer bool) catalog.Input {
		return catalog.Input{
			Event:       side.Event,
			Upstream:    side.Upstream,
			Routes:      []catalog.Route{{Key: side.Key, Outer: outer}},
			NeedsTime:   join.UsesTime(),
			DateZone:    join.DateZone(side, side.Event.Time),
			KeepMessage: join.Cutoff != nil,
		}
	}
	leftOuter, rightOuter := join.How.Outer()
	left, right := input(join.Left, leftOuter), input(join.Right, rightOuter)
	s := newStep(join)
	if s.L.describeIdentity(&left); !s.Self() {
		s.R.describeIdentity(&right)
		left.KeyIsIdentity, left.Sieve, right.Sieve = s.L.Single, s.L.sieve(), s.R.sieve()
		return []catalog.Input{left, right}
	}
	left.Routes = append(left.Routes, right.Routes...)
	return []catalog.Input{left}
}

func selfJoin(join definition.Join) bool {
	return join.Left.Event.Name == join.Right.Event.Name && join.Left.Upstream == join.Right.Upstream
}

func indexes(inputs []catalog.Input, keep func(catalog.Input) bool) []int {
	found := []int{}
	for i, input := range inputs {
		if keep(input) {
			found = append(found, i)
		}
	}
	return found
}
