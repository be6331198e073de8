//go:build unix

package stack

import (
	"os/exec"
	"syscall"
)

// requestShutdown asks for Postgres's fast shutdown, or without a checkpoint for its immediate one.
func requestShutdown(cmd *exec.Cmd, checkpoint bool) error {
	if checkpoint {
		return cmd.Process.Signal(syscall.SIGINT)
	}
	return cmd.Process.Signal(syscall.SIGQUIT)
}
