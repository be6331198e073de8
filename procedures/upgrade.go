package procedures

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures/internal/sqlgen"
)

// ErrTooNew marks a join that a later release made, and that this program can neither run nor change.
var ErrTooNew = errors.New("upgrade pgjoin")

// LatestVersions are those of the SQL that this program generates. It runs every earlier version too.
func LatestVersions() catalog.Versions { return sqlgen.Versions() }

// CheckVersions fails with ErrTooNew unless this program knows a join's versions.
func CheckVersions(join string, versions catalog.Versions) error {
	if versions.Exceeds(LatestVersions()) {
		return fmt.Errorf("%s has %s, newer than this program's %s: %w", join, versions, LatestVersions(), ErrTooNew)
	}
	return nil
}

// supported fails with ErrTooNew unless this program can feed the join.
func (j *Join) supported() error {
	if j.Spec.Version > catalog.SpecVersion {
		return fmt.Errorf("%s has a spec of version %d, newer than this program's %d: %w", j.Name, j.Spec.Version, catalog.SpecVersion, ErrTooNew)
	}
	return CheckVersions(j.Name, j.Spec.Versions)
}

// Converts reports whether an upgrade from these versions changes the join's tables. A custom join's tables are the user's.
func Converts(join definition.Join, from catalog.Versions) bool {
	return from.Layout != sqlgen.LayoutVersion && join.Kind != definition.Custom
}

// Upgrade gives the SQL that brings a join to the latest versions, from what it has stored. It must run inside one
// transaction.
func Upgrade(join definition.Join, from catalog.Versions) (string, error) {
	check := sqlgen.Call("_check_upgrade", join.Name,
		fmt.Sprintf("_from_layout => %d, _layout => %d, _functions => %d", from.Layout, sqlgen.LayoutVersion, sqlgen.FunctionsVersion))
	sql, err := sqlgen.New(join).Upgrade(Converts(join, from))
	return check + sql, err
}

// UndoUpgrade gives the SQL that takes back an Upgrade from the same versions.
func UndoUpgrade(join definition.Join, from catalog.Versions) string {
	return sqlgen.Call("_undo_upgrade", join.Name, strconv.Itoa(from.Functions))
}
