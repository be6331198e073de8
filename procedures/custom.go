package procedures

import (
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// planCustom gives a hand-written join a side for each of its events.
func (p *plan) planCustom() {
	for i, input := range p.Inputs {
		p.Events = append(p.Events, &side{Side: input, P: p, Name: input.Event.Name, Input: i})
	}
}

func customInputs(join definition.Join) []catalog.Input {
	inputs := make([]catalog.Input, len(join.Inputs))
	for i, input := range join.Inputs {
		inputs[i] = catalog.Input{Event: input.Event, Routes: []catalog.Route{{Key: input.Key}}}
	}
	return inputs
}

// FlatType is the type in which a hand-written function gets the side's events.
func (s *side) FlatType() string { return s.P.Obj(s.Event.Name + "_event") }
