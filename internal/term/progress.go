// Package term prints for people: counts, text that is safe on a terminal, and the progress of long work.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Work that ends within its first pause shows nothing.
const (
	terminalFirst, terminalEvery = time.Second, 200 * time.Millisecond
	logFirst, logEvery           = 5 * time.Second, 10 * time.Second
)

// Meter writes to standard error. Send other messages through it, so that they do not run into the live line.
type Meter struct {
	out          io.Writer
	columns      func() int // nil unless out is a terminal
	first, every time.Duration

	mu    sync.Mutex
	shown int // the width of the live line
}

// New returns a Meter that is showing nothing.
func New(out io.Writer) *Meter {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return &Meter{out: out, first: logFirst, every: logEvery}
	}
	columns := func() int {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
		return 80
	}
	return &Meter{out: out, columns: columns, first: terminalFirst, every: terminalEvery}
}

// Show reports what describe returns, from another goroutine, until stop is called.
func (m *Meter) Show(describe func() string) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	began := time.Now()
	go func() {
		defer close(done)
		for pause := m.first; ; pause = m.every {
			select {
			case <-quit:
				return
			case <-time.After(pause):
				m.draw(fmt.Sprintf("%s (%s)", describe(), time.Since(began).Round(time.Second)))
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(quit)
		<-done
		m.mu.Lock()
		defer m.mu.Unlock()
		m.erase()
	})
}

// Write prints whole lines in place of the live one, which returns at the next update.
func (m *Meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.erase()
	return m.out.Write(p)
}

func (m *Meter) draw(line string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.columns == nil {
		fmt.Fprintln(m.out, line)
		return
	}
	// A line that wrapped could not be taken back.
	line = runewidth.Truncate(runewidth.FillRight(line, m.shown), m.columns()-1, "")
	m.shown = runewidth.StringWidth(line)
	fmt.Fprint(m.out, "\r", line)
}

// erase uses spaces, which every console understands.
func (m *Meter) erase() {
	if m.shown > 0 {
		fmt.Fprint(m.out, "\r", strings.Repeat(" ", m.shown), "\r")
		m.shown = 0
	}
}
