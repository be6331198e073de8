package stack

import (
	"os/exec"
	"syscall"
)

// startTied has the kernel ask for an immediate shutdown when this process dies.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGQUIT
	return func() {}, cmd.Start()
}
