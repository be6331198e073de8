package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Project is a directory outside the checkout in which the pgjoin command runs.
type Project struct {
	Dir string
	// Env is all the environment that commands get. Of two entries the later wins.
	Env []string
	// Binary, unless empty, runs in place of this checkout's command.
	Binary string
	t      testing.TB
}

// NewProject gives an empty project, with entries added to this process's environment.
func NewProject(t testing.TB, env ...string) Project {
	return Project{Dir: t.TempDir(), Env: append(os.Environ(), env...), t: t}
}

// Setenv adds entries of the form NAME=value, and leaves copies of the project as they are.
func (p *Project) Setenv(entries ...string) { p.Env = slices.Concat(p.Env, entries) }

// Write writes a file of the project.
func (p *Project) Write(name, text string) (path string) {
	p.t.Helper()
	path = filepath.Join(p.Dir, name)
	Must(p.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Command is for a test that prepares or starts a command itself.
func (p *Project) Command(args ...string) *exec.Cmd {
	p.t.Helper()
	binary := p.Binary
	if binary == "" {
		binary = Binary(p.t)
	}
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = p.Dir, p.Env
	return cmd
}

// Start starts a command, which is killed when the test ends.
func (p *Project) Start(args ...string) *Process {
	p.t.Helper()
	return Start(p.t, p.Command(args...))
}

// Try runs a command to its end, and returns all that it printed.
func (p *Project) Try(args ...string) (string, error) {
	p.t.Helper()
	process := p.Start(args...)
	err := process.Wait()
	return process.Output(), err
}

// Run is Try for a command that must succeed.
func (p *Project) Run(args ...string) string {
	p.t.Helper()
	output, err := p.Try(args...)
	if err != nil {
		p.t.Fatalf("pgjoin %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}
