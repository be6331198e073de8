//go:build unix

package stack

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

const nobodyID = 65534

// account is who runs Postgres: the current user, unless that is root, which Postgres refuses.
type account struct {
	other *syscall.Credential // nil for the current user
}

// accountFor chooses for root the owner of the existing data, else the postgres user, else nobody.
func accountFor(dataDir string) account {
	if os.Geteuid() != 0 {
		return account{}
	}
	if info, err := os.Stat(dataDir); err == nil && !ownedByUs(info) {
		owner := info.Sys().(*syscall.Stat_t)
		return account{&syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.Atoi(found.Uid)
		gid, gidErr := strconv.Atoi(found.Gid)
		if uidErr == nil && gidErr == nil && uid != 0 {
			return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
		}
	}
	return account{&syscall.Credential{Uid: nobodyID, Gid: nobodyID}}
}

// apply also gives the program a process group of its own, so that Ctrl-C lets the workers finish before Postgres stops.
func (a account) apply(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.other, Setpgid: true}
}

// own hands a tree that belongs to root over to the account.
func (a account) own(dir string) error {
	if a.other == nil {
		return nil
	}
	if info, err := os.Stat(dir); err != nil || !ownedByUs(info) {
		return err
	}
	var paths []string
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	// The top goes last, so that an interrupted handover is done again.
	for i := len(paths) - 1; i >= 0 && err == nil; i-- {
		err = os.Lchown(paths[i], int(a.other.Uid), int(a.other.Gid))
	}
	if err != nil {
		return fmt.Errorf("hand the data to user %d, since Postgres does not run as root: %w", a.other.Uid, err)
	}
	return nil
}

// expose returns the path by which cmd sees dir. Root's directory often lies under one that the account may not enter,
// such as /root. On Linux an inherited descriptor reaches it with no permission loosened. Call release once cmd has
// started.
func (a account) expose(cmd *exec.Cmd, dir string) (seen string, release func(), err error) {
	if a.other == nil || runtime.GOOS != "linux" {
		return dir, func() {}, nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	cmd.ExtraFiles = []*os.File{file}
	return "/proc/self/fd/3", func() { file.Close() }, nil
}

func ownedByUs(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
