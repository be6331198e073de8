package stack

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"unsafe"

	"golang.org/x/sys/windows"
)

// startTied puts the child in a job that Windows ends when its only handle, held by this process, closes.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	untie = func() { _ = windows.CloseHandle(job) }
	if err := cmd.Start(); err != nil {
		untie()
		return nil, err
	}
	if err := endWithJob(job, cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		untie()
		return nil, fmt.Errorf("put %s in a job object: %w", cmd.Path, err)
	}
	return untie, nil
}

func endWithJob(job windows.Handle, pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	return windows.AssignProcessToJobObject(job, process)
}

// requestShutdown goes through pg_ctl, since Postgres on Windows has signals of its own making.
func requestShutdown(cmd *exec.Cmd, checkpoint bool) error {
	signal := "QUIT"
	if checkpoint {
		signal = "INT"
	}
	return exec.Command(executable(filepath.Dir(cmd.Path), "pg_ctl"), "kill", signal, strconv.Itoa(cmd.Process.Pid)).Run()
}
