package algebra

import "strings"

// follows reports whether an argument of a Case comes after a keyword.
func (e *Expr) follows(arg int, keyword string) bool {
	return strings.HasSuffix(e.Text[arg], keyword+" ")
}

// Branches sorts the arguments of a Case into what it tests and what it can give.
func (e *Expr) Branches() (tests, results []*Expr) {
	for i, arg := range e.Args {
		if e.follows(i, "THEN") || e.follows(i, "ELSE") {
			results = append(results, arg)
		} else {
			tests = append(tests, arg)
		}
	}
	return tests, results
}

// Guards lists the conditions under which PostgreSQL evaluates an argument, in the order in which it tests them.
func (e *Expr) Guards(arg int) (guards []*Expr) {
	for i, earlier := range e.Args[:arg] {
		switch {
		case e.Op == And:
			guards = append(guards, Format(Boolean, "? IS NOT FALSE", earlier))
		case e.Op == Or:
			guards = append(guards, Format(Boolean, "? IS NOT TRUE", earlier))
		case e.Name == "coalesce":
			guards = append(guards, Format(Boolean, "? IS NOT DISTINCT FROM NULL", earlier))
		case e.Op == Case && e.follows(i, "WHEN"):
			if e.follows(0, "CASE") {
				earlier = Compare(e.Args[0], "=", earlier)
			}
			if i+1 < arg {
				earlier = Format(Boolean, "? IS NOT TRUE", earlier)
			}
			guards = append(guards, earlier)
		}
	}
	return guards
}
