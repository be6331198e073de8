package conn

import (
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

var (
	settingName   = regexp.MustCompile(`^[\pL\d_.$]+$`)
	strayPassword = regexp.MustCompile(`(?i)(password|pwd)\s*=`)

	errMisread = errors.New("the database URL is not valid: part of the password seems to stand in place of a host, " +
		"user, database or setting; write postgres://user:password@host:port/database, with special characters " +
		"percent-encoded, or give the password in PGPASSWORD")
)

// CheckAddress refuses an address that parsed as config, but with its password in a field that errors quote.
func CheckAddress(address string, config *pgconn.Config) error {
	hosts := []string{config.Host}
	for _, fallback := range config.Fallbacks {
		hosts = append(hosts, fallback.Host)
	}
	for _, host := range hosts {
		// The path of a socket may hold an @.
		if strayPassword.MatchString(host) || strings.Contains(host, "@") && !strings.HasPrefix(host, "/") {
			return errMisread
		}
	}
	// An empty keyword value swallows the next pair.
	if strayPassword.MatchString(config.User) || strayPassword.MatchString(config.Database) {
		return errMisread
	}
	// A slash in a password starts the path. A name that does have an @ is written with %40.
	if strings.Contains(config.Database, "@") && strings.Contains(address, "/"+config.Database) {
		return errMisread
	}
	// A URL without its scheme is read as one keyword.
	for name, value := range config.RuntimeParams {
		if !settingName.MatchString(name) || strayPassword.MatchString(value) {
			return errMisread
		}
	}
	return nil
}
