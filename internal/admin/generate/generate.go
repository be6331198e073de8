// Package generate turns the changes in a definition into migration files. It needs no database: each up file ends
// with the definitions as they stand after it, and the next run starts from those.
package generate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const upSuffix, downSuffix = ".up.sql", ".down.sql"

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)

// ErrName marks a name that cannot be part of a file's.
var ErrName = errors.New("a migration's name takes up to 100 letters, digits, hyphens and underscores")

// Options shape the next migration.
type Options struct {
	// Name follows the number in the files' names. By default it says what changes.
	Name string
	// DropData allows a join to be removed, or dropped and created again, and a split source to change its key.
	DropData bool
	// Amend rewrites the last generated migration in place of adding one.
	Amend bool
	// Rebuild names joins to fill from their streams, whether or not their changes need that.
	Rebuild []string
	// Online has a change that would rewrite a join's rows made by a rebuild from those, for which nothing waits.
	Online bool
	// NoUpgrade leaves joins with the SQL of the release that generated them, unless a change needs new SQL.
	NoUpgrade bool
	// IncludeSchema copies pgjoin's own schema into the directory. One that has a copy is kept up to date without it.
	IncludeSchema bool
}

// Result is what Write did. Without Changes, it wrote nothing.
type Result struct {
	Changes []Change
	// Written and Removed are paths. An amendment removes files when it renames them or leaves them nothing to do.
	Written, Removed []string
}

// Initial returns, in memory, the migration that creates every join of a definition.
func Initial(def *definition.File) (fs.FS, error) {
	changes, err := compare(nil, def.Joins, Options{})
	if err != nil {
		return nil, err
	}
	m, err := render(changes, state{}.after(changes, def.Joins))
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{}
	for _, f := range (directory{}).filesOf(1, m) {
		files[f.name] = &fstest.MapFile{Data: []byte(f.text)}
	}
	return files, nil
}

// Check fails when Write would add a migration. Of the options, only NoUpgrade and IncludeSchema count.
func Check(def *definition.File, dir string, options Options) error {
	d, err := readDirectory(dir)
	if err != nil {
		return err
	}
	_, changes, err := d.plan(def, Options{NoUpgrade: options.NoUpgrade, IncludeSchema: options.IncludeSchema, DropData: true})
	if err != nil || len(changes) == 0 {
		return err
	}
	advice := "Run `pgjoin generate`"
	if options.IncludeSchema {
		advice = "Run `pgjoin generate --include-schema`"
	}
	if !options.NoUpgrade && slices.ContainsFunc(changes, Change.Upgrades) {
		advice += ". Joins keep working without their upgrades, and --no-upgrade puts those off"
	}
	return fmt.Errorf("the migrations in %s lack these changes:\n%s%s", dir, list(changes), advice)
}

// Write adds to dir the migrations that lead from its last one to the definition: pgjoin's own schema if the directory
// includes that, then the upgrades that are due, and then the definition's changes.
func Write(def *definition.File, dir string, options Options) (Result, error) {
	if options.Name != "" && !validName.MatchString(options.Name) {
		return Result{}, fmt.Errorf("%w, which %q does not keep to", ErrName, options.Name)
	}
	d, err := readDirectory(dir)
	if err != nil {
		return Result{}, err
	}
	var replaced []string
	if options.Amend {
		if len(d.generated) == 0 {
			return Result{}, fmt.Errorf("%s holds no generated migration to amend: leave out --amend", dir)
		}
		last := d.generated[len(d.generated)-1]
		replaced = []string{last.DownFile, last.UpFile}
	}
	files, changes, err := d.plan(def, options)
	if err != nil {
		return Result{}, err
	}
	result := Result{Changes: changes}
	result.Written, result.Removed, err = d.save(files, replaced)
	return result, err
}

// plan gives the files to write, and what they do.
func (d directory) plan(def *definition.File, options Options) (files []file, changes []Change, err error) {
	kept, number, name := len(d.generated), d.nextNumber(), options.Name
	if options.Amend {
		kept--
		last := d.generated[kept]
		_, oldName, _ := strings.Cut(strings.TrimSuffix(last.UpFile, upSuffix), "_")
		if number = last.Version; !strings.HasPrefix(oldName, string(upgrade)+"_") {
			name = cmp.Or(name, oldName)
		}
	}
	drafts, err := d.drafts(d.stateAfter(kept), def, options)
	if err != nil {
		return nil, nil, err
	}
	if last := len(drafts) - 1; last >= 0 {
		drafts[last].name = cmp.Or(name, drafts[last].name)
	}
	schema, err := d.missingSchema(options.IncludeSchema, kept)
	if err != nil {
		return nil, nil, err
	}
	if schema.first != nil {
		files, changes = d.filesOf(schema.firstNumber, *schema.first), schema.first.changes
	}
	if schema.next != nil {
		drafts = slices.Insert(drafts, 0, *schema.next)
	}
	for i, m := range drafts {
		if i > 0 && d.has(number+i) {
			return nil, nil, fmt.Errorf("--amend has %d migrations to write from number %d on, and %d is taken: "+
				"renumber the files that follow the amended one", len(drafts), number, number+i)
		}
		files, changes = append(files, d.filesOf(number+i, m)...), append(changes, m.changes...)
	}
	return files, changes, nil
}

// drafts gives the upgrades a migration apart from the definition's changes, so that each can be reviewed and undone alone.
func (d directory) drafts(before state, def *definition.File, options Options) (drafts []draft, err error) {
	for _, name := range options.Rebuild {
		_, existed := find(before.joins, name)
		if _, stays := find(def.Joins, name); !existed || !stays {
			return nil, fmt.Errorf("--rebuild: no join named %q is both in the definition and in the migrations so far", name)
		}
	}
	changes, err := compare(before.joins, def.Joins, options)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(d.refuseLoss(changes, options), refuseNewLaneKeys(before.joins, def, options)); err != nil {
		return nil, err
	}
	if upgrades := before.upgrades(changes, options.NoUpgrade); len(upgrades) > 0 {
		before = before.after(upgrades, before.joins)
		m, err := render(upgrades, before)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, m)
	}
	if len(changes) == 0 {
		return drafts, nil
	}
	m, err := render(changes, before.after(changes, asInstalled(before.joins, def.Joins, changes)))
	return append(drafts, m), err
}

// refuseLoss fails, with the ways on, when a change would drop a join and the options do not allow it.
func (d directory) refuseLoss(changes []Change, options Options) error {
	var losses []Change
	var recreates bool
	for _, c := range changes {
		if c.action == drop || c.action == recreate {
			losses = append(losses, c)
			recreates = recreates || c.action == recreate
		}
	}
	if len(losses) == 0 || options.DropData {
		return nil
	}
	message := "nothing was written, because this would lose stored rows, results and dead letters:\n" + list(losses) +
		"To go ahead, add --drop-data."
	if recreates {
		message += " A join that is created again is rebuilt from what its stream still holds."
	}
	if !options.Amend {
		message += fmt.Sprintf("\nIf %s failed or was never applied anywhere, add --amend to rewrite it instead.",
			d.generated[len(d.generated)-1].UpFile)
	}
	return errors.New(message)
}

func list(changes []Change) string {
	var b strings.Builder
	for _, c := range changes {
		fmt.Fprintf(&b, "  %s\n", c)
	}
	return b.String()
}

func defaultName(changes []Change) string {
	if len(changes) == 1 {
		if name := string(changes[0].action) + "_" + changes[0].join(); validName.MatchString(name) {
			return name
		}
	}
	if slices.ContainsFunc(changes, Change.Upgrades) {
		return "upgrade_joins"
	}
	return "joins"
}
