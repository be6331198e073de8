// Package testjoin installs joins for tests, by the path that users take.
package testjoin

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
)

// Install migrates a database to pgjoin's schema and every join of a definition, and returns the definition.
// A database takes one definition.
func Install(t testing.TB, databaseURL, yaml string) *definition.File {
	t.Helper()
	def, err := definition.Parse("joins.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	files, err := generate.Initial(def)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := migrations.Up(t.Context(), databaseURL, files); err != nil {
		t.Fatal(err)
	}
	return def
}
