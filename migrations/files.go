package migrations

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/golang-migrate/migrate/v4/source"
)

// Migration is a numbered up file and its down file, if it has one.
type Migration struct {
	Version  int
	UpFile   string
	DownFile string
	// SQL is the up file's text.
	SQL string
}

// List reads a directory's migrations in order. It refuses the misnamed files that golang-migrate would pass over.
func List(files fs.FS) ([]Migration, error) {
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return nil, fmt.Errorf("read the directory of migrations: %w", err)
	}
	byVersion := map[int]Migration{}
	for _, entry := range entries {
		name := entry.Name()
		parts := source.Regex.FindStringSubmatch(name)
		isSQL := strings.HasSuffix(strings.ToLower(name), ".sql")
		if entry.IsDir() || strings.HasPrefix(name, ".") || (parts == nil && !isSQL) {
			continue
		}
		if parts == nil || parts[4] != "sql" {
			return nil, fmt.Errorf("%s is not named like a migration: "+
				"rename it to NUMBER_name.up.sql or NUMBER_name.down.sql, or move it out of the directory", name)
		}
		version, err := strconv.Atoi(parts[1])
		if err != nil {
			return nil, fmt.Errorf("%s: its number is too large", name)
		}
		m := byVersion[version]
		m.Version = version
		slot := &m.UpFile
		if parts[3] == string(source.Down) {
			slot = &m.DownFile
		}
		if *slot != "" {
			return nil, fmt.Errorf("%s and %s have the same number: renumber the one that has not been applied", *slot, name)
		}
		*slot = name
		byVersion[version] = m
	}

	list := slices.SortedFunc(maps.Values(byVersion), func(a, b Migration) int { return cmp.Compare(a.Version, b.Version) })
	for i, m := range list {
		if m.UpFile == "" {
			return nil, fmt.Errorf("%s has no up file: restore that, or delete the down file", m.DownFile)
		}
		if m.DownFile != "" && m.DownFile != strings.TrimSuffix(m.UpFile, "up.sql")+"down.sql" {
			return nil, fmt.Errorf("%s and %s have the same number but different names: rename one", m.UpFile, m.DownFile)
		}
		raw, err := fs.ReadFile(files, m.UpFile)
		if err != nil {
			return nil, err
		}
		list[i].SQL = text(raw)
	}
	return list, nil
}

// IsOwn reports whether a list of migrations is pgjoin's own schema.
func IsOwn(list []Migration) bool {
	return len(list) > 0 && list[0].IncludedSchema() == 0 && strings.Contains(list[0].SQL, "CREATE TABLE pgjoin._joins ")
}

// text takes out what an editor or a checkout on Windows adds, so that a file is the same everywhere.
func text(raw []byte) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(raw), "\ufeff"), "\r\n", "\n")
}

func (m Migration) checksum() string {
	sum := sha256.Sum256([]byte(m.SQL))
	return hex.EncodeToString(sum[:])
}

// set is pgjoin's own migrations or the user's. Each has its numbering and its version table.
type set struct {
	own        bool
	files      fs.FS
	migrations []Migration
}

func loadSet(files fs.FS, own bool) (set, error) {
	list, err := List(files)
	return set{own: own, files: files, migrations: list}, err
}

// loadSets returns pgjoin's own set, then the user's if there is one.
func loadSets(files fs.FS) ([]set, error) {
	own, err := ownSet()
	if err != nil || files == nil {
		return []set{own}, err
	}
	user, err := loadSet(files, false)
	// In a checkout of pgjoin, the default directory is the one that is embedded.
	if IsOwn(user.migrations) {
		return []set{own}, nil
	}
	return []set{own, user}, err
}

func (s set) find(version int) (Migration, bool) {
	i := slices.IndexFunc(s.migrations, func(m Migration) bool { return m.Version == version })
	if i < 0 {
		return Migration{}, false
	}
	return s.migrations[i], true
}
