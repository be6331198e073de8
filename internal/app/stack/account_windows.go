package stack

import (
	"io/fs"
	"os/exec"
	"syscall"
)

// account is always the current user on Windows.
type account struct{}

func accountFor(string) account { return account{} }

// apply gives the program a process group of its own, so that Ctrl-C lets the workers finish before Postgres stops.
func (account) apply(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func (account) own(string) error { return nil }

func (account) expose(_ *exec.Cmd, dir string) (seen string, release func(), err error) {
	return dir, func() {}, nil
}

// ownedByUs is true because each user has a temporary directory of their own.
func ownedByUs(fs.FileInfo) bool { return true }
