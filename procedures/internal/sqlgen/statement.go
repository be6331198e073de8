package sqlgen

import (
	"slices"
	"strings"
)

// Statement is a template with the data to print it from, or an IF round other statements. It is printed only if it
// ends up in a plan, so it may name a template that would fail on a join without the option.
type Statement struct {
	// Name is the template's.
	Name string
	// Condition is that of an IF, which has no template.
	Condition string
	// Comment goes before an IF.
	Comment string
	// Body is that of an IF or a loop. A statement that is nothing but a body is a mere sequence.
	Body []Statement
	// Variables are those that the statement sets. Its function declares them.
	Variables []Variable
	data      subject
}

// Variable is a PL/pgSQL variable. Its type may end in an initial value.
type Variable struct{ Name, Type string }

// Function is a PL/pgSQL function. Its head is all that comes before DECLARE, or the whole of it if the body is nil.
type Function struct {
	Head Statement
	Body []Statement
}

func run(name string, data subject) Statement { return Statement{Name: name, data: data} }

func sequence(statements ...Statement) Statement {
	var body []Statement
	for _, s := range statements {
		if s.Name == "" && s.Condition == "" {
			body = append(body, s.Body...)
		} else {
			body = append(body, s)
		}
	}
	return Statement{Body: body}
}

// when decides as the SQL is generated, and ifSQL as it runs.
func when(condition bool, statements ...Statement) Statement {
	if !condition {
		return Statement{}
	}
	return sequence(statements...)
}

func ifSQL(condition string, body ...Statement) Statement {
	return Statement{Condition: condition, Body: sequence(body...).Body}
}

func each[T subject](subjects []T, statement func(T) Statement) Statement {
	return sequence(mapped(subjects, statement)...)
}

// loop gives a body to a statement that ends in LOOP.
func (s Statement) loop(body ...Statement) Statement {
	s.Body = sequence(body...).Body
	return s
}

func (s Statement) sets(sqlType string, names ...string) Statement {
	for _, name := range names {
		s.Variables = append(slices.Clip(s.Variables), Variable{name, sqlType})
	}
	return s
}

func function(head Statement, body ...Statement) Function {
	return Function{Head: head, Body: append([]Statement{}, sequence(body...).Body...)}
}

func (s Statement) String() string {
	switch {
	case s.Condition != "":
		return only(s.Comment != "", "-- "+s.Comment+"\n") + "IF " + indent(4, s.Condition) + " THEN\n" + body(s.Body) + "END IF;"
	case s.Body != nil:
		return render(s.Name, s.data) + "\n" + body(s.Body) + "END LOOP;"
	}
	return render(s.Name, s.data)
}

func (f Function) String() string {
	if f.Body == nil {
		return f.Head.String()
	}
	var declared strings.Builder
	for _, v := range variables(nil, append([]Statement{f.Head}, f.Body...)) {
		declared.WriteString(only(declared.Len() == 0, "DECLARE\n") + "    " + v.Name + " " + v.Type + ";\n")
	}
	return f.Head.String() + "\n" + declared.String() + "BEGIN\n" + body(f.Body) + "END\n$$;"
}

func variables(found []Variable, statements []Statement) []Variable {
	for _, s := range statements {
		for _, v := range s.Variables {
			if !slices.Contains(found, v) {
				found = append(found, v)
			}
		}
		found = variables(found, s.Body)
	}
	return found
}

// body indents statements. One that opens with a comment starts a paragraph.
func body(statements []Statement) string {
	var out strings.Builder
	for i, s := range statements {
		text := s.String()
		out.WriteString(only(i > 0 && strings.HasPrefix(text, "--"), "\n") + "    " + indent(4, text) + "\n")
	}
	return out.String()
}
