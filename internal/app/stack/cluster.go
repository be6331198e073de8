package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// What Postgres keeps in its directory.
const (
	dataName     = "postgres"
	stagingName  = "postgres.init"
	passwordName = "postgres.password"
	logName      = "postgres.log"
)

// cluster is a Postgres data directory, with the binaries and the account that can run it.
type cluster struct {
	dir      *Dir
	bin      string
	account  account
	password string
}

// openCluster opens the data in dir, or creates it if there is none. It never removes data.
func openCluster(ctx context.Context, dir *Dir, opts PostgresOptions) (*cluster, error) {
	c := &cluster{dir: dir, account: accountFor(dir.file(dataName))}
	major, err := c.dataVersion()
	if err != nil {
		return nil, err
	}
	if c.bin, err = findBinaries(ctx, major, c.account, opts.Log); err != nil {
		return nil, err
	}
	opts.Log.Debug("starting Postgres", "binaries", c.bin, "dir", dir.Path)
	if major == anyVersion {
		return c, c.create(ctx, opts)
	}
	password, err := os.ReadFile(dir.file(passwordName))
	if err != nil {
		return nil, fmt.Errorf("read the password of the existing database: %w", err)
	}
	c.password = strings.TrimSpace(string(password))
	return c, c.account.own(dir.file(dataName))
}

func (c *cluster) dataFile(name string) string { return filepath.Join(c.dir.Path, dataName, name) }

// dataVersion is the major version that wrote the data, or anyVersion if there is no data yet.
func (c *cluster) dataVersion() (int, error) {
	data := c.dir.file(dataName)
	if _, err := os.Lstat(data); errors.Is(err, fs.ErrNotExist) {
		return anyVersion, nil
	}
	content, err := os.ReadFile(c.dataFile("PG_VERSION"))
	if err != nil {
		return 0, fmt.Errorf("%s is not a usable Postgres data directory; move it away to start afresh: %w", data, err)
	}
	version := strings.TrimSpace(string(content))
	major, err := strconv.Atoi(version)
	if err != nil || major < oldestVersion {
		return 0, fmt.Errorf("%s holds data of Postgres %q, and pgjoin needs %d or later", data, version, oldestVersion)
	}
	return major, nil
}

// create builds the data beside its final place and then renames it, so an interrupted start leaves no half of one.
func (c *cluster) create(ctx context.Context, opts PostgresOptions) error {
	c.password = rand.Text()
	if err := os.WriteFile(c.dir.file(passwordName), []byte(c.password+"\n"), 0o600); err != nil {
		return err
	}
	staging := c.dir.file(stagingName)
	defer os.RemoveAll(staging)

	// A UTF-8 ctype makes lower() and upper() work beyond ASCII, but not every system has one.
	ctype := "C.UTF-8"
	if runtime.GOOS != "linux" {
		ctype = "en_US.UTF-8"
	}
	err := c.initdb(ctx, staging, ctype, opts)
	if err != nil && strings.Contains(err.Error(), "invalid locale") {
		err = c.initdb(ctx, staging, "C", opts)
	}
	if err != nil {
		return err
	}
	return os.Rename(filepath.Join(staging, dataName), c.dir.file(dataName))
}

func (c *cluster) initdb(ctx context.Context, staging, ctype string, opts PostgresOptions) error {
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(staging, passwordName), []byte(c.password), 0o600); err != nil {
		return err
	}
	if err := c.account.own(staging); err != nil {
		return err
	}
	auth := "scram-sha-256"
	if opts.Trust {
		auth = "trust"
	}
	cmd := c.command("initdb", "--username", superuser, "--auth", auth,
		"--encoding", "UTF8", "--locale", "C", "--lc-ctype", ctype)
	seen, release, err := c.account.expose(cmd, staging)
	if err != nil {
		return err
	}
	defer release()
	cmd.Args = append(cmd.Args, "--pgdata", filepath.Join(seen, dataName), "--pwfile", filepath.Join(seen, passwordName))
	if !opts.Durable {
		cmd.Args = append(cmd.Args, "--no-sync")
	}
	process, err := startChild(cmd, c.dir.file(logName), false)
	if err != nil {
		return err
	}
	select {
	case <-process.done:
		if process.err != nil {
			return process.failure()
		}
		return nil
	case <-ctx.Done():
		return errors.Join(ctx.Err(), process.stop())
	}
}

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(executable(c.bin, program), args...)
	// The account may have no access to our working directory.
	cmd.Dir = filepath.VolumeName(c.bin) + string(filepath.Separator)
	// The user's PG* variables are about some other server. Messages stay in English because failures are matched on
	// them, and a set TZ spares initdb a search of every time zone.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C", "TZ=UTC")
	c.account.apply(cmd)
	return cmd
}
