// Package stack runs a private Postgres and NATS on loopback, with no Docker and no set-up.
package stack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const (
	tempPattern = "pgjoin-stack-*"
	tempLock    = "owner.lock"
	// tempMarker is written once the lock is held, so a directory that is still being made never looks abandoned.
	tempMarker = "temporary"
	// dirMode lets through the account that runs Postgres for root. Everything inside is private to its owner.
	dirMode = 0o711
)

// Dir is a directory held by this process. The system drops the lock when the process ends, however it ends.
type Dir struct {
	Path      string
	lock      *flock.Flock
	temporary bool
}

// TempDir makes a directory that Close removes. It first removes those that killed processes left behind.
func TempDir() (*Dir, error) {
	ReapTempDirs()
	path, err := os.MkdirTemp("", tempPattern)
	if err != nil {
		return nil, fmt.Errorf("make a temporary directory: %w", err)
	}
	dir, err := lockDir(path, tempLock)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	dir.temporary = true
	if err := errors.Join(os.Chmod(path, dirMode), os.WriteFile(dir.file(tempMarker), nil, 0o600)); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// Close gives the directory up, and removes it if it is temporary.
func (d *Dir) Close() error {
	// Windows cannot remove a file that is open, so the lock goes first.
	err := d.lock.Unlock()
	if d.temporary {
		err = errors.Join(err, os.RemoveAll(d.Path))
	}
	return err
}

func (d *Dir) file(name string) string { return filepath.Join(d.Path, name) }

// claimDir holds path for one server, or a temporary directory if path is empty. Postgres and NATS may share a path.
func claimDir(path, server string) (*Dir, error) {
	if path == "" {
		return TempDir()
	}
	if err := os.MkdirAll(path, dirMode); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	return lockDir(path, server+".lock")
}

func lockDir(path, lockName string, options ...flock.Option) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(path, lockName), options...)
	held, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	if !held {
		return nil, fmt.Errorf("%s is in use by another pgjoin process: stop that one, or use another directory", path)
	}
	return &Dir{Path: path, lock: lock}, nil
}

// ReapTempDirs removes the temporary directories of processes that have ended. It ignores failures, since the next run
// tries again.
func ReapTempDirs() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if match, _ := filepath.Match(tempPattern, entry.Name()); !match || !entry.IsDir() {
			continue
		}
		path := filepath.Join(os.TempDir(), entry.Name())
		if info, err := entry.Info(); err != nil || !ownedByUs(info) {
			continue
		}
		if _, err := os.Stat(filepath.Join(path, tempMarker)); err != nil {
			continue
		}
		// Creating the lock's file again would make an owner fail that is removing the directory just now.
		if dir, err := lockDir(path, tempLock, flock.SetFlag(os.O_RDWR)); err == nil {
			dir.temporary = true
			_ = dir.Close()
		}
	}
}
