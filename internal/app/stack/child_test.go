package stack

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// ownerVariable makes the test binary start Postgres in the directory named, print its URL and wait to be killed.
const ownerVariable = "PGJOIN_TEST_OWN_POSTGRES_IN"

func TestMain(m *testing.M) {
	dir := os.Getenv(ownerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	pg, err := StartPostgres(context.Background(), PostgresOptions{Dir: dir})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(pg.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestPostgresEndsWithItsKilledOwnerAndStartsAgain(t *testing.T) {
	dir := t.TempDir()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"="+dir)
	owner.Stderr = os.Stderr
	_, err := owner.StdinPipe()
	must(t, err)
	output, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	url := strings.TrimSpace(line)
	execute(t, url, "CREATE TABLE kept AS SELECT 'still here' AS note")
	session, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer session.Close(t.Context())

	must(t, owner.Process.Kill())
	_ = owner.Wait() // reports the kill

	for deadline := time.Now().Add(time.Minute); session.Ping(t.Context()) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Postgres outlived its owner")
		}
	}
	// This could not start if any process of the old server still held the data.
	again := startPostgres(t, PostgresOptions{Dir: dir})
	if got := queryText(t, again.URL(), "SELECT note FROM kept"); got != "still here" {
		t.Errorf("got %q", got)
	}
}
