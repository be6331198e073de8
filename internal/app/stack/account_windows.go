package stack

import (
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"
)

// account is always the current user on Windows, without an administrator's rights.
type account struct{}

func accountFor(string) account { return account{} }

// apply gives the program a process group of its own, so that Ctrl-C lets the workers finish before Postgres stops.
func (account) apply(cmd *exec.Cmd) {
	token, err := serverToken()
	if err != nil {
		cmd.Err = fmt.Errorf("give up an administrator's rights, which Postgres refuses (try a shell that is not elevated): %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP, Token: syscall.Token(token)}
}

func (account) own(string) error { return nil }

func (account) expose(_ *exec.Cmd, dir string) (seen string, release func(), err error) {
	return dir, func() {}, nil
}

// ownedByUs is true because each user has a temporary directory of their own.
func ownedByUs(fs.FileInfo) bool { return true }
