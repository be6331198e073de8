package stack

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestOnlyAbandonedTemporaryDirectoriesAreReaped(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	live, err := TempDir()
	must(t, err)
	lookalike, err := claimDir(filepath.Join(temp, "pgjoin-stack-mine"), "postgres")
	must(t, err)
	must(t, lookalike.Close())
	abandoned, err := TempDir()
	must(t, err)
	must(t, abandoned.lock.Unlock())

	next, err := TempDir()
	must(t, err)
	must(t, next.Close())

	for path, want := range map[string]bool{live.Path: true, lookalike.Path: true, abandoned.Path: false, next.Path: false} {
		if exists(path) != want {
			t.Errorf("%s exists: %t, want %t", path, !want, want)
		}
	}
	must(t, live.Close())
}

func TestADirectoryClosesWhileOthersLookForAbandonedOnes(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	var owners sync.WaitGroup
	for range 4 {
		owners.Go(func() {
			for range 300 {
				dir, err := TempDir()
				if err == nil {
					err = dir.Close()
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	owners.Wait()
}
