package generate

import (
	"fmt"

	"github.com/pgjoin/pgjoin/migrations"
)

const schemaDown = "-- pgjoin's own schema stays, and the up file can be applied again.\n" +
	"-- `pgjoin migrate down --schema` takes it back to an earlier release.\n"

// schemaCopies are the migrations that give a directory the latest version of pgjoin's own schema.
type schemaCopies struct {
	// first goes before the generated migrations that are there already, under firstNumber. Only an empty database runs it.
	first       *draft
	firstNumber int
	// next goes after them.
	next *draft
}

// missingSchema gives nothing unless the directory includes pgjoin's schema already, or is now asked to.
// The first `kept` generated migrations stay.
func (d directory) missingSchema(asked bool, kept int) (copies schemaCopies, err error) {
	latest, err := migrations.SchemaVersion()
	if err != nil {
		return copies, err
	}
	var included int
	for _, m := range d.all {
		if included = max(included, m.IncludedSchema()); included > latest {
			return copies, fmt.Errorf("%s holds version %d of pgjoin's schema, newer than this program's %d: upgrade pgjoin", m.UpFile, included, latest)
		}
	}
	if included == latest || included == 0 && !asked {
		return copies, nil
	}
	if included == 0 && kept > 0 {
		if copies.firstNumber, err = d.freeNumberBelow(d.generated[0].Migration); err != nil {
			return copies, err
		}
		if copies.first, err = schemaDraft(0, latest); err != nil {
			return copies, err
		}
		included = migrations.OldestSchemaVersion
	}
	copies.next, err = schemaDraft(included, latest)
	return copies, err
}

func schemaDraft(above, latest int) (*draft, error) {
	name, purpose := "pgjoin_schema", fmt.Sprintf("include pgjoin's own schema, up to version %d", latest)
	if above > 0 {
		name, purpose = fmt.Sprint("pgjoin_schema_", latest), fmt.Sprintf("take pgjoin's own schema from version %d to %d", above, latest)
	}
	up, err := migrations.SchemaSQL(above)
	return &draft{name: name, up: up, down: schemaDown, changes: []Change{{action: include, purpose: purpose}}}, err
}

func (d directory) freeNumberBelow(first migrations.Migration) (int, error) {
	for number := first.Version - 1; number >= 0; number-- {
		if !d.has(number) {
			return number, nil
		}
	}
	return 0, fmt.Errorf("pgjoin's own schema has to come before %s, and every lower number is taken: "+
		"merge two of the earlier migrations to free one", first.UpFile)
}
