package output

import (
	"bufio"
	"bytes"
	"encoding/json"
)

// asJSON has Postgres make the objects: it knows every type, and keeps every digit.
// Without the OFFSET, Citus would call the columns f1, f2 and so on.
func asJSON(sql string) string {
	return "SELECT row_to_json(_row.*) FROM (SELECT * FROM (" + sql + ") _all OFFSET 0) _row"
}

type jsonLines struct {
	out  *bufio.Writer
	line bytes.Buffer
}

// row compacts the object, since a json value may hold line breaks.
func (j *jsonLines) row(values [][]byte) error {
	j.line.Reset()
	if err := json.Compact(&j.line, values[0]); err != nil {
		return err
	}
	_, err := j.out.Write(append(j.line.Bytes(), '\n'))
	return err
}

func (*jsonLines) finish() error { return nil }
