// Package plan tells a person how each query of a definition is kept current.
package plan

import (
	"fmt"
	"io"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
)

// Write describes each join.
func Write(w io.Writer, joins []definition.Join) error {
	var paragraphs []string
	for _, join := range joins {
		if join.Kind != definition.Query {
			paragraphs = append(paragraphs, fmt.Sprintf("%s: a join of the kind %s, which is one step\n", join.Name, join.Kind))
			continue
		}
		plan, err := join.Plan()
		if err != nil {
			return fmt.Errorf("joins.%s: %w", join.Name, err)
		}
		text := fmt.Sprintf("%s: %s in %s\n", join.Name, term.Count(int64(len(plan.Steps)), "step"), term.Count(int64(join.Partitions), "partition"))
		for _, line := range plan.Report(join.InputNames()) {
			text += "  " + term.Printable(line) + "\n"
		}
		paragraphs = append(paragraphs, text)
	}
	_, err := io.WriteString(w, strings.Join(paragraphs, "\n"))
	return err
}
