package generate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/migrations"
)

// directory is the user's migrations. It need not exist yet.
type directory struct {
	path      string
	all       []migrations.Migration
	generated []generated
}

type generated struct {
	migrations.Migration
	state
}

// draft is a migration that has no number yet.
type draft struct {
	name, up, down string
	changes        []Change
}

type file struct{ name, text string }

func readDirectory(path string) (directory, error) {
	d := directory{path: path}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	var err error
	if d.all, err = migrations.List(os.DirFS(path)); err != nil {
		return d, fmt.Errorf("%s: %w", path, err)
	}
	if migrations.IsOwn(d.all) {
		return d, fmt.Errorf("%s holds pgjoin's own schema: give your migrations another directory with --dir", path)
	}
	for _, m := range d.all {
		after, isGenerated, err := readRecord(m.SQL)
		if err != nil {
			return d, fmt.Errorf("%s: %w", filepath.Join(path, m.UpFile), err)
		}
		if isGenerated {
			d.generated = append(d.generated, generated{m, after})
		}
	}
	return d, nil
}

// stateAfter is what stands after the first n generated migrations.
func (d directory) stateAfter(n int) state {
	if n == 0 {
		return state{}
	}
	return d.generated[n-1].state
}

func (d directory) nextNumber() int {
	if len(d.all) == 0 {
		return 1
	}
	return d.all[len(d.all)-1].Version + 1
}

func (d directory) has(number int) bool {
	return slices.ContainsFunc(d.all, func(m migrations.Migration) bool { return m.Version == number })
}

// filesOf numbers a migration as widely as the directory's last, so that the files sort.
func (d directory) filesOf(number int, m draft) []file {
	width := 4
	if len(d.all) > 0 {
		width = strings.Index(d.all[len(d.all)-1].UpFile, "_")
	}
	stem := fmt.Sprintf("%0*d_%s", width, number, m.name)
	return []file{{stem + upSuffix, m.up}, {stem + downSuffix, m.down}}
}

// save writes files and removes those of `replaced` that they did not overwrite. All are written in full under hidden
// names first, so a full disk leaves no half of a migration.
func (d directory) save(files []file, replaced []string) (written, removed []string, err error) {
	hidden := func(f file) string { return filepath.Join(d.path, "."+f.name+".tmp") }
	defer func() {
		for _, f := range files {
			os.Remove(hidden(f))
		}
	}()
	for _, f := range files {
		if err := os.MkdirAll(d.path, 0o777); err != nil {
			return nil, nil, err
		}
		if err := os.WriteFile(hidden(f), []byte(f.text), 0o666); err != nil {
			return nil, nil, err
		}
	}
	for _, f := range files {
		path := filepath.Join(d.path, f.name)
		if err := os.Rename(hidden(f), path); err != nil {
			return written, nil, err
		}
		written = append(written, path)
	}
	for _, name := range replaced {
		path := filepath.Join(d.path, name)
		// Where case does not count in file names, removing the old spelling would remove the new file.
		if name == "" || slices.ContainsFunc(written, func(w string) bool { return sameFile(w, path) }) {
			continue
		}
		if err := os.Remove(path); err != nil {
			return written, removed, err
		}
		removed = append(removed, path)
	}
	return written, removed, nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
