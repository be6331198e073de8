package session

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// Addresses says how to reach the servers. A private Postgres's password, made up for it alone, is the only one shown.
func (s *Session) Addresses() string {
	database := "psql '" + s.DatabaseURL + "'"
	if s.opts.DatabaseURL != "" {
		config := s.Pool.Config().ConnConfig
		database = fmt.Sprintf("psql --host '%s' --port %d --username '%s' '%s'", config.Host, config.Port, config.User, config.Database)
	}
	return fmt.Sprintf("  Postgres  %s\n  NATS      %s\n", database, conn.Redact(s.NATSURL))
}
