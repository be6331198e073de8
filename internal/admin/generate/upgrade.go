package generate

import (
	"fmt"
	"maps"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// upgrades lists the joins to bring to the latest versions before the changes are made. A join that is dropped or made
// anew needs none. One whose tables or functions change in place cannot put its upgrade off, since that change starts from the latest.
func (s state) upgrades(changes []Change, putOff bool) (due []Change) {
	for _, join := range s.joins {
		var next action
		var needed bool
		if c := changeOf(changes, join.Name); c != nil {
			next, needed = c.action, c.action == reshape || c.action == rebuild && c.seeded && !putOff ||
				c.action == alter && (c.recodes || outgrowsFirstRelease(c.to))
		}
		versions := s.versions[join.Name]
		if versions != procedures.LatestVersions() && (needed || !putOff && (next == "" || next == alter)) {
			due = append(due, Change{action: upgrade, from: join, to: join, versions: versions})
		}
	}
	return due
}

// after gives the state once the changes have led to these joins.
func (s state) after(changes []Change, joins []definition.Join) state {
	versions := map[string]catalog.Versions{}
	maps.Copy(versions, s.versions)
	for _, c := range changes {
		if c.action != alter {
			versions[c.join()] = procedures.LatestVersions()
		}
	}
	return state{joins, versions}
}

// describeUpgrade says what an upgrade costs as well, since that is what a reviewer has to know.
func (c Change) describeUpgrade() string {
	if c.undoes {
		return fmt.Sprintf("take %s back to (%s)", c.join(), c.versions)
	}
	how := "its functions are replaced in place"
	if procedures.Converts(c.to, c.versions) {
		how = "its functions are replaced and its tables converted in place, while its workers wait"
	}
	return fmt.Sprintf("upgrade %s from (%s) to (%s): %s", c.join(), c.versions, procedures.LatestVersions(), how)
}
