// Package testjoin installs joins for tests, by the path that users take.
package testjoin

import (
	"context"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
)

// Install migrates a database to pgjoin's schema and every join of a definition, and returns the definition.
// A database takes one definition.
func Install(t testing.TB, databaseURL, yaml string) *definition.File {
	t.Helper()
	def, err := TryInstall(t.Context(), databaseURL, yaml)
	if err != nil {
		t.Fatal(err)
	}
	return def
}

// TryInstall is Install for a definition that may be refused.
func TryInstall(ctx context.Context, databaseURL, yaml string) (*definition.File, error) {
	def, err := definition.Parse("joins.yaml", []byte(yaml))
	if err != nil {
		return nil, err
	}
	files, err := generate.Initial(def)
	if err == nil {
		_, err = migrations.Up(ctx, databaseURL, files)
	}
	return def, err
}
