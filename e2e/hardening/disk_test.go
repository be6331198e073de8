//go:build linux

package hardening

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/no_space.sql
var noSpaceSQL string

// createSmallDatabase puts the database, but not the WAL, on a tmpfs. Without the right to mount one, a trigger raises
// the error of a full disk.
func (s *site) createSmallDatabase() (fill, free func()) {
	// The server's account cannot enter the test's own directory.
	dir, err := os.MkdirTemp("", "pgjoin-disk")
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { testenv.Must(s.t, os.Remove(dir)) })
	_, owner := s.serverAccount()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=48m,uid=%d,gid=%d", owner.Uid, owner.Gid)); err != nil {
		s.t.Logf("a trigger stands in for the full disk, since no tmpfs can be mounted: %v", err)
		s.createDatabase("pg_default")
		return func() { s.Exec(noSpaceSQL) }, func() { s.Exec("DROP FUNCTION no_space CASCADE") }
	}
	s.t.Log("the disk is a tmpfs")
	s.t.Cleanup(func() { testenv.Must(s.t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	s.admin.Exec(fmt.Sprintf("CREATE TABLESPACE %s LOCATION '%s'", s.name, dir))
	s.t.Cleanup(func() { s.admin.Exec("DROP TABLESPACE " + s.name) })
	s.createDatabase(s.name)

	ballast := filepath.Join(dir, "ballast")
	fill = func() {
		if err := os.WriteFile(ballast, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			s.t.Fatalf("filling the disk gave %v", err)
		}
	}
	return fill, func() { testenv.Must(s.t, os.Remove(ballast)) }
}

func TestFullDiskRejectsNothingAndWorkersResume(t *testing.T) {
	t.Parallel()
	// A full disk fails the checkpoints of the whole server, so this one is not shared.
	server, err := stack.StartPostgres(t.Context(), stack.PostgresOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, server.Stop()) })
	s := siteOn(t, server.URL())
	fill, free := s.createSmallDatabase()
	s.install()
	s.start("worker")
	s.publishOrders(100)
	s.awaitOrders()

	fill()
	s.publishOrders(2000)
	const cause = "No space left on device"
	testenv.Await(t, "status shows the cause", func() bool { return strings.Contains(s.run("status"), cause) })
	s.start("status", "--check").failsWith(cause)

	free()
	s.awaitOrders()
	s.expect(0, "SELECT count(*) FROM pgjoin._dead_letters")
	s.await(0, "SELECT count(*) FROM pgjoin.lanes WHERE last_error IS NOT NULL OR owner IS NULL")
}
