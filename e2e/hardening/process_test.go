//go:build linux

package hardening

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

type process struct {
	*testenv.Process
	t *testing.T
}

// launch starts a program that ends with the test, which fails if the program printed the secret.
func (s *site) launch(cmd *exec.Cmd) *process {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p := &process{t: s.t}
	// Cleanups run last to first, so this one sees all the output.
	s.t.Cleanup(func() {
		if p.Process != nil && strings.Contains(strings.ToLower(p.Output()), strings.ToLower(secret)) {
			s.t.Errorf("%v printed a password:\n%s", cmd.Args[1:], p.Output())
		}
	})
	p.Process = testenv.Start(s.t, cmd)
	return p
}

// startWith runs pgjoin with more in its environment.
func (s *site) startWith(env []string, args ...string) *process {
	cmd := s.project.Command(args...)
	cmd.Env = slices.Concat(cmd.Env, env)
	return s.launch(cmd)
}

func (s *site) start(args ...string) *process { return s.startWith(nil, args...) }

func (s *site) run(args ...string) (output string) {
	s.t.Helper()
	return s.start(args...).succeeds()
}

func (p *process) succeeds() (output string) {
	p.t.Helper()
	if err := p.Wait(); err != nil {
		p.t.Fatalf("%v: %v\n%s", p.Cmd.Args[1:], err, p.Output())
	}
	return p.Output()
}

func (p *process) failsWith(cause string) {
	p.t.Helper()
	if err := p.Wait(); err == nil || !strings.Contains(p.Output(), cause) {
		p.t.Errorf("%v ended with %v, want a failure that says %q:\n%s", p.Cmd.Args[1:], err, cause, p.Output())
	}
}
