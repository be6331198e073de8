//go:build unix

package manual

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/term/output"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const module = "github.com/pgjoin/pgjoin"

// thisCheckout has the commands use the code under test, which is built already, in place of a release.
var thisCheckout = strings.NewReplacer(
	"go install "+module+"/cmd/pgjoin@latest", `go -C "$CHECKOUT" list `+module+"/cmd/pgjoin",
	"go run ./cmd/pgjoin", "pgjoin",
	"go get "+module, `go mod edit -replace `+module+`="$CHECKOUT" && GOPROXY="file://$(go env GOMODCACHE)/cache/download" GOSUMDB=off go get `+module,
	// That is the command which is running this test.
	"go test ./...", `go -C "$CHECKOUT" list ./...`,
)

// reader follows a page in one shell, starting in an empty folder.
type reader struct {
	*testing.T
	input   io.Writer
	answers *bufio.Reader
	logs    string
	count   int
}

func newReader(t *testing.T) *reader {
	t.Parallel()
	checkout, err := filepath.Abs(root)
	testenv.Must(t, err)
	shell := exec.Command("bash")
	shell.Dir, shell.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setpgid: true}
	shell.Env = append(os.Environ(), "CHECKOUT="+checkout, "DATABASE_URL=", "NATS_URL=", "PATH="+filepath.Dir(testenv.Binary(t))+":"+os.Getenv("PATH"))
	r := &reader{T: t, logs: t.TempDir()}
	input, err := shell.StdinPipe()
	testenv.Must(t, err)
	answers, err := shell.StdoutPipe()
	testenv.Must(t, cmp.Or(err, shell.Start()))
	r.input, r.answers = input, bufio.NewReader(answers)
	t.Cleanup(func() {
		fmt.Fprintln(input, "kill $(jobs -p) 2>/dev/null; wait; exit")
		_ = shell.Wait()
	})
	return r
}

// start runs a command, and gives what reads its output so far.
func (r *reader) start(command string) (printed func() string, ok bool) {
	r.Helper()
	r.count++
	log := filepath.Join(r.logs, fmt.Sprint(r.count))
	fmt.Fprintf(r.input, "{ %s\n} </dev/null >'%s' 2>&1; echo $?\n", command, log)
	status, err := r.answers.ReadString('\n')
	testenv.Must(r, err)
	return func() string {
		text, err := os.ReadFile(log)
		testenv.Must(r, err)
		return string(text)
	}, status == "0\n"
}

func (r *reader) run(command string) string {
	r.Helper()
	printed, ok := r.start(command)
	if !ok {
		r.Fatalf("%s failed:\n%s", command, printed())
	}
	return printed()
}

func (r *reader) query(sql string) string {
	r.Helper()
	conn, err := pgconn.Connect(r.Context(), r.run(`printf %s "$DATABASE_URL"`))
	testenv.Must(r, err)
	defer conn.Close(r.Context())
	var table strings.Builder
	testenv.Must(r, output.Print(r.Context(), conn, &table, output.Table, []output.Query{{SQL: sql}}))
	return table.String()
}

func (r *reader) edit(name string, change func(old string) string) {
	r.Helper()
	path := filepath.Join(strings.TrimSpace(r.run("pwd")), name)
	old, _ := os.ReadFile(path) // It may be new.
	testenv.Must(r, os.WriteFile(path, []byte(change(string(old))), 0o600))
}

func (r *reader) follow(blocks ...block) {
	r.Helper()
	for _, b := range blocks {
		switch name, appends := strings.CutPrefix(b.mark, ">>"); {
		case b.language == "sh" || b.language == "console":
			for _, c := range b.commands() {
				r.enter(c, b)
			}
		case name == "":
			r.Fatalf("line %d: the block is neither commands nor a file, so nothing tests it", b.line)
		case b.language == "diff":
			r.edit(name, func(old string) string {
				before, after := b.sides()
				testenv.Contains(r, old, before)
				return strings.Replace(old, before, after, 1)
			})
		case appends:
			r.edit(name, func(old string) string { return old + b.text })
		default:
			r.edit(name, func(string) string { return b.text })
		}
	}
}

func (r *reader) enter(c command, b block) {
	r.Helper()
	text := thisCheckout.Replace(strings.TrimSpace(c.text))
	var printed func() string
	switch {
	case b.mark == "&":
		text, _, _ = strings.Cut(text, " #")
		printed, _ = r.start(text + " &")
	case c.isSQL:
		printed = func() string { return r.query(text) }
	case strings.HasPrefix(text, "pgjoin export"), strings.HasPrefix(text, "pgjoin status"):
		// A person types more slowly than a worker catches up.
		printed = func() string { return r.run(text) }
	default:
		if got := r.run(text); !c.shows(got) {
			r.Errorf("line %d: %s printed\n%s\nbut the page shows\n%s", b.line, text, got, c.output)
		}
		return
	}
	testenv.Eventually(r, func() error {
		if got := printed(); !c.shows(got) {
			return fmt.Errorf("line %d: %s printed\n%s\nbut the page shows\n%s", b.line, text, got, c.output)
		}
		return nil
	})
}
