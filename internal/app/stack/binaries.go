package stack

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const (
	binVariable   = "PGJOIN_POSTGRES_BIN"
	oldestVersion = 15
	anyVersion    = 0
)

// usualPlaces are where packages put the server's binaries without adding them to PATH.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/libexec/postgresql*",
	"/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/opt/local/lib/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"/Library/PostgreSQL/*/bin",
	`C:\Program Files\PostgreSQL\*\bin`,
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// findBinaries returns a directory with postgres and initdb of the given major version, which the account can run.
func findBinaries(ctx context.Context, major int, runner account, log *slog.Logger) (string, error) {
	if named := os.Getenv(binVariable); named != "" {
		bin, err := filepath.Abs(named)
		if err == nil {
			err = checkBinaries(ctx, bin, major, runner)
		}
		if err != nil {
			return "", fmt.Errorf("%s=%s: %w", binVariable, named, err)
		}
		return bin, nil
	}
	for bin := range installedBinaries(ctx) {
		err := checkBinaries(ctx, bin, major, runner)
		if err == nil {
			return bin, nil
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		log.Debug("passing over Postgres binaries", "dir", bin, "cause", err)
	}
	if major != anyVersion && major != downloadMajor {
		return "", fmt.Errorf("the existing data needs Postgres %d: install it, or set %s to its bin directory", major, binVariable)
	}
	bin, err := downloadedBinaries(ctx, cacheDir(), log)
	if err == nil {
		err = checkBinaries(ctx, bin, major, runner)
	}
	if err != nil {
		return "", fmt.Errorf("found no Postgres %d or later (install it, or set %s to its bin directory), "+
			"and could not use a download: %w", oldestVersion, binVariable, err)
	}
	return bin, nil
}

// installedBinaries yields directories that may hold the binaries, the user's own choice first.
func installedBinaries(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		if path, err := exec.LookPath("postgres"); err == nil {
			if target, err := filepath.EvalSymlinks(path); err == nil && !yield(filepath.Dir(target)) {
				return
			}
		}
		out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output()
		if err == nil && !yield(strings.TrimSpace(string(out))) {
			return
		}
		for _, pattern := range usualPlaces {
			matches, _ := filepath.Glob(pattern)
			for _, bin := range slices.Backward(matches) {
				if filepath.IsAbs(bin) && !yield(bin) {
					return
				}
			}
		}
	}
}

func checkBinaries(ctx context.Context, bin string, major int, runner account) error {
	if _, err := os.Stat(executable(bin, "initdb")); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, executable(bin, "postgres"), "--version")
	runner.apply(cmd)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("run postgres (which needs an account other than root): %w %s", err, strings.TrimSpace(string(out)))
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return fmt.Errorf("postgres --version printed %q", out)
	}
	switch found, _ := strconv.Atoi(string(match[1])); {
	case found < oldestVersion:
		return fmt.Errorf("this is Postgres %d, and pgjoin needs %d or later", found, oldestVersion)
	case major != anyVersion && found != major:
		return fmt.Errorf("this is Postgres %d, and the existing data needs Postgres %d", found, major)
	}
	return nil
}

func executable(bin, program string) string {
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	return filepath.Join(bin, program)
}
