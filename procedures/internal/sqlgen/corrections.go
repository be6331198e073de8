package sqlgen

import "strings"

// A row that is corrected again and again would take a round for each version. Where the versions in between leave no trace,
// they are left out. Elsewhere the rounds refuse such a batch, and the worker halves it.

// Merges reports whether a version's only effect on the results is to replace the one before, so long as its time is the same.
func (s *side) Merges() bool {
	// With `match`, or an end that is a field, a version can be a waiting row's only partner.
	mayBeOnlyPartner := s.Match.SQL != "" || s.Lifetime.Until != ""
	// A result that is never revised keeps the version that it met.
	mayStand := s.Queued || s.L.Decides
	orderMatters := s.SerialRevisions && !s.Picks || s.Self() || s.Delay != nil
	return s.Identified() && !mayBeOnlyPartner && !mayStand && !orderMatters
}

func (s *side) mergeCorrections() Statement {
	return when(s.Merges(), ifSQL(and(s.Known()+" > 2", only(s.Serial != "", "NOT ("+s.Serial+")"), only(s.OneKey, "_deadlines = '{}'")),
		run("find busy keys", s).sets("bytea[]", "_busy_keys"),
		ifSQL("_busy_keys IS NOT NULL",
			when(s.Unfit() != "", run("test corrections", s).sets("bigint[]", either(s.Versioned(), []string{"_unfit", "_stale"}, []string{"_unfit"})...)),
			run("merge corrections", s))))
}

// BusyArguments are those of pgjoin._busy_keys.
func (s *side) BusyArguments() []string {
	return filled("_"+s.Which+"s, _"+s.Other.Which+"s, _deadlines", only(s.screens(), "_suspects"))
}

// Known is the variable that counts the changes whose row may be stored.
func (s *side) Known() string { return "_known_" + s.Which + "s" }

// Unfit says that a change may do more than replace the fields of the one before.
func (s *side) Unfit() string {
	reasons := filled(
		only(s.Filtered(), "NOT EXISTS (SELECT FROM "+s.Own("passes")+"(change."+s.Initial+"))"),
		only(s.UsesTime(), "change.t IS DISTINCT FROM lag(change.t, 1, change.t) OVER earlier"))
	if s.Cutoff != nil {
		reasons = append(reasons, "change.t"+s.CutoffSpan().Plus()+" <= change.clock OR change.t <> stored._t")
	}
	if s.Versioned() {
		reasons = append(reasons, s.NewVersion()+" IS NULL OR stored._deleted")
	}
	return strings.Join(reasons, "\nOR ")
}

// Lasting is the stored row of a change, if that lives through the batch.
func (s *side) Lasting() row { return row{s, "stored", "_end"} }

// ComparesStored reports whether Unfit, or the test for a stale version, reads the stored row.
func (s *side) ComparesStored() bool { return s.Versioned() || s.Cutoff != nil }

// MergeArguments are those of pgjoin._merge_corrections.
func (s *side) MergeArguments() []string {
	return filled("_"+s.Which+"s, _outcome.applied, _outcome.duplicate, _busy_keys", only(s.Unfit() != "", "_unfit => _unfit"),
		only(s.Versioned(), "_stale => _stale"), only(s.Reflects(), "_by_image => true"))
}
