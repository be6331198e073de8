package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a destination that keeps its old content until Commit, so a failed run leaves no partial output.
type File struct {
	*os.File
	target string // empty when File is the destination itself: a pipe or a device
}

// Create opens a File for path.
func Create(path string) (*File, error) {
	f, err := create(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot write %s: %w", path, pathErr.Err)
	}
	return f, err
}

func create(path string) (*File, error) {
	mode := fs.FileMode(0o666)
	if info, err := os.Stat(path); err == nil {
		existing, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil || !info.Mode().IsRegular() {
			return &File{File: existing}, err
		}
		existing.Close()
		mode = info.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
	}
	draft := filepath.Join(filepath.Dir(path), ".pgjoin-"+rand.Text()[:8]+".part")
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return &File{File: file, target: path}, err
}

// Commit puts what was written in place.
func (f *File) Commit() error {
	if err := f.Close(); err != nil || f.target == "" {
		return err
	}
	return os.Rename(f.Name(), f.target)
}

// Discard drops what was written. After Commit it does nothing.
func (f *File) Discard() {
	f.Close()
	if f.target != "" {
		os.Remove(f.Name())
	}
}
