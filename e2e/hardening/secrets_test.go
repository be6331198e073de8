//go:build linux

package hardening

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// These tests make commands fail. That none prints the secret is checked of every process, by launch.

func (s *site) expand(text, closedPort string) string {
	return strings.NewReplacer("{secret}", secret, "{user}", s.name, "{port}", s.port, "{closed}", closedPort).Replace(text)
}

func TestNoCommandPrintsADatabasePassword(t *testing.T) {
	s := installedSite(t)
	closed := strconv.Itoa(testenv.FreePort(t))
	s.project.Write("none.jsonl", "")
	s.project.Setenv("PGUSER="+s.name, "PGPASSWORD="+secret)
	try := func(commands [][]string, addresses ...string) {
		for _, address := range addresses {
			for _, command := range commands {
				s.start(slices.Concat(command, []string{"--database-url", s.expand(address, closed)})...).failsWith("pgjoin: ")
			}
		}
	}
	// The first three each parse an address in their own place, and the others as the worker does.
	commands := [][]string{
		{"worker", "--wait", "1ms"}, {"migrate", "up"}, {"bench"},
		{"status"}, {"export", "paid"}, {"dead-letters", "ls"}, {"run", "joins.yaml", "none.jsonl"},
	}
	try(commands,
		"postgres://{user}:not{secret}@127.0.0.1:{port}/{user}",
		"postgres://{user}:{secret}@127.0.0.1:{closed}/{user}",
		"postgres://{user}:%zz{secret}@127.0.0.1:{port}/{user}")
	try(commands[:3],
		"postgres://127.0.0.1:{closed}/db?password={secret}",
		"postgres://127.0.0.1:{closed}/db?password={secret}&sslmode=wrong",
		"port={closed} password={secret}",
		"port={closed} password='{secret}",
		"port=wrong password = {secret}",
		"port={closed}")
	s.start("status", s.expand("postgres://{user}:{secret}@127.0.0.1:{port}/db", closed)).failsWith("pgjoin: ")
	// These parse, with the password in another field.
	try(commands[:3],
		"postgres://{user}:a@{secret}@127.0.0.1:{closed}/db",
		"postgres://127.0.0.1:{closed}/{secret}@127.0.0.1:{closed}/db",
		"{user}:{secret}@127.0.0.1:{port}/db?sslmode=disable",
		"port={port} user= password={secret}",
		"port={port} dbname=db;Password={secret}")
}

func TestNoCommandPrintsANATSPassword(t *testing.T) {
	s := installedSite(t)
	closed := strconv.Itoa(testenv.FreePort(t))
	visits := "visit=" + s.project.Write("visits.jsonl", `{"visit_id":1}`+"\n")
	for _, variable := range []string{
		"NATS_URL=nats://app:{secret}@127.0.0.1:{closed}",
		"NATS_URL=nats://{secret}@127.0.0.1:{closed}",
		"NATS_URL=app:{secret}@127.0.0.1:{closed}",
		"NATS_URL=nats://app:%zz{secret}@127.0.0.1:{closed}",
		"NATS_URL=nats://app:{secret}@127.0.0.1:wrong",
		"NATS_URL=nats://127.0.0.1:{closed}/{secret}@127.0.0.1:{closed}",
		"NATS_URL=nats://127.0.0.1:{closed}?password={secret}",
		"NATS_PASSWORD={secret}",
		"NATS_CREDS={secret}",
		"NATS_NKEY=" + s.project.Write("seed", secret),
	} {
		for _, command := range [][]string{{"worker", "--wait", "1ms"}, {"publish", visits}} {
			s.startWith([]string{s.expand(variable, closed)}, command...).failsWith("NATS")
		}
	}
}
