//go:build linux && pgbouncer

package hardening

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// The pool is smaller than the workers', and hands out its connections in turn, so that nothing kept in a session works.
const pgbouncerConfig = `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_reset_query_always = 1
`

func (s *site) startPgBouncer(port string) *process {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // Debian's, which is not on an ordinary user's PATH
	}
	dir, err := os.MkdirTemp("", "pgjoin-pgbouncer")
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { testenv.Must(s.t, os.RemoveAll(dir)) })
	testenv.Must(s.t, os.WriteFile(filepath.Join(dir, "users.txt"), fmt.Appendf(nil, "%q %q\n", s.name, secret), 0o644))
	testenv.Must(s.t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, pgbouncerConfig, s.port, port), 0o644))
	cmd := exec.Command(program, "pgbouncer.ini")
	cmd.Dir = dir
	if os.Geteuid() == 0 {
		// It refuses to run as root.
		_, owner := s.serverAccount()
		account, err := user.LookupId(fmt.Sprint(owner.Uid))
		testenv.Must(s.t, err)
		testenv.Must(s.t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
		cmd.Args = append(cmd.Args, "--user", account.Username)
	}
	p := s.launch(cmd)
	testenv.Await(s.t, "PgBouncer is up", func() bool { return strings.Contains(p.Output(), "process up") })
	return p
}

func TestEverythingWorksThroughPgBouncerInTransactionMode(t *testing.T) {
	s := newSite(t)
	s.createDatabase("pg_default")
	port := strconv.Itoa(testenv.FreePort(t))
	pooler := s.startPgBouncer(port)
	s.project.Setenv("DATABASE_URL=" + s.databaseURL(port))
	s.install()

	workers := []*process{s.start("worker"), s.start("worker")}
	s.publish("click", 50, func(i int) string { return fmt.Sprintf(`{"click_id":%d,"visit_id":%[1]d}`, i) })
	s.publishOrders(1000)
	s.awaitOrders()
	s.await(50, "SELECT count(*) FROM clicks.dead_letters WHERE reason = 'expired'")
	for _, worker := range workers {
		if output := worker.Output(); strings.Contains(output, "SQLSTATE") {
			t.Errorf("Postgres refused something:\n%s", output)
		}
	}
	if output := s.run("status"); !strings.Contains(output, "3,000 applied") {
		t.Errorf("status lacks the ledger:\n%s", output)
	}
	if lines := strings.Count(s.run("export", "owed"), "\n"); lines < 1001 {
		t.Errorf("export wrote %d lines, want a heading and 1,000 rows", lines)
	}
	s.run("dead-letters", "ls")
	s.run("migrate", "status")

	_ = pooler.Kill()
	s.publishOrders(100)
	s.startPgBouncer(port)
	s.awaitOrders()
}
