package procedures

import (
	"errors"
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Raise a version whenever the SQL that it covers changes, or existing joins never get the change. A test checks that.
const (
	functionsVersion = 2
	layoutVersion    = 1
	wireVersion      = 2
)

// ErrTooNew marks a join that a later release made, and that this program can neither run nor change.
var ErrTooNew = errors.New("upgrade pgjoin")

// LatestVersions are those of the SQL that this program generates. It runs every earlier version too.
func LatestVersions() catalog.Versions {
	return catalog.Versions{Functions: functionsVersion, Layout: layoutVersion, Wire: wireVersion}
}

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

// Converts reports whether an upgrade from these versions rewrites the join's rows. A custom join's tables are the user's.
func Converts(join definition.Join, from catalog.Versions) bool {
	return from.Layout != layoutVersion && join.Kind != definition.Custom
}

// Upgrade gives the SQL that brings a join to the latest versions, from what it has stored. It must run inside one
// transaction.
func Upgrade(join definition.Join, from catalog.Versions) (string, error) {
	check := fmt.Sprintf("SELECT pgjoin._check_upgrade(%s, _from_layout => %d, _layout => %d, _functions => %d);\n",
		literal(join.Name), from.Layout, layoutVersion, functionsVersion)
	if Converts(join, from) {
		sql, err := Reshape(join, join)
		return check + sql, err
	}
	p, err := newPlan(join)
	if err != nil {
		return "", err
	}
	p.Upgrading = true
	sql, err := render("upgrade", p)
	return check + sql, err
}

// UndoUpgrade gives the SQL that takes back an Upgrade from the same versions. It fails where rows were converted.
func UndoUpgrade(join definition.Join, from catalog.Versions) string {
	if Converts(join, from) {
		return fmt.Sprintf("SELECT pgjoin._undo_conversion(%s, %d);\n", literal(join.Name), from.Layout)
	}
	return fmt.Sprintf("SELECT pgjoin._undo_upgrade(%s, %d);\n", literal(join.Name), from.Functions)
}
