package input

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/charset"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// file is one argument.
type file struct {
	path string
	// event is empty for a file of mixed events.
	event string
	// content is the input as a stream. stored is set if it has a size and can be read twice, unlike a pipe.
	content    io.Reader
	stored     io.ReaderAt
	size, read int64
	gzipped    bool
	encoding   charset.Encoding
	// cancelled ends a long first pass.
	cancelled func() error
	cleanups  []func()
	records   recordReader
}

// Split takes an argument apart. The event is empty for a file of mixed events.
func Split(arg string) (event, path string) {
	event, path, ok := strings.Cut(arg, "=")
	// Exports are often named like day=2024-03-31.csv.
	if _, err := os.Stat(arg); err == nil || !ok || event == "" || strings.ContainsAny(event, `./\`) {
		return "", arg
	}
	return event, path
}

// IsPipe reports whether an argument can be read only once.
func IsPipe(arg string) bool {
	_, path := Split(arg)
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func parseArgument(arg string, def *definition.File) (*file, error) {
	event, path := Split(arg)
	switch names := def.EventNames(); {
	case event == "":
	case path == "":
		return nil, fmt.Errorf("%s names no file; write %s=FILE", arg, event)
	case len(names) > 0 && !slices.Contains(names, event):
		return nil, fmt.Errorf("%s: the definition has no event %q; it has %s", arg, event, strings.Join(names, ", "))
	}
	return &file{path: path, event: event}, nil
}

func (f *file) isStdin() bool { return f.path == "-" }

func (f *file) name() string {
	if f.isStdin() {
		return "stdin"
	}
	return f.path
}

func (f *file) open(ctx context.Context, stdin io.Reader) error {
	f.cancelled = ctx.Err
	if f.isStdin() {
		if stdin == nil {
			return errors.New("there is no standard input to read")
		}
		f.take(interruptible(ctx, stdin))
		return nil
	}
	info, err := os.Stat(f.path)
	if err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory; name the files in it", f.path)
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	f.take(opened)
	if info != nil && info.Mode().IsRegular() {
		f.stored, f.size = opened, info.Size()
	}
	return nil
}

// take makes content the file's own. Nothing is written to it, so closing it can lose nothing.
func (f *file) take(content io.ReadCloser) {
	f.content = content
	f.cleanups = append(f.cleanups, func() { _ = content.Close() })
}

func (f *file) close() {
	for _, cleanup := range f.cleanups {
		cleanup()
	}
	f.cleanups = nil
}

// Read counts the bytes of the pass at hand.
func (f *file) Read(p []byte) (int, error) {
	if err := f.cancelled(); err != nil {
		return 0, err
	}
	n, err := f.content.Read(p)
	f.read += int64(n)
	return n, err
}

// spool makes a temporary copy of rest the file's content.
func (f *file) spool(rest io.Reader) error {
	copied, err := os.CreateTemp("", "pgjoin-input-")
	if err != nil {
		return fmt.Errorf("making a temporary copy: %w", err)
	}
	// Unlinked now, the copy is gone even after a kill. Windows refuses until it is closed.
	unlinked := os.Remove(copied.Name()) == nil
	f.cleanups = append(f.cleanups, func() {
		_ = copied.Close()
		if !unlinked {
			_ = os.Remove(copied.Name())
		}
	})
	size, err := io.Copy(copied, rest)
	if err != nil {
		return fmt.Errorf("making a temporary copy: %w", err)
	}
	f.stored, f.size, f.read, f.gzipped = copied, size, 0, false
	return nil
}

// spoolText keeps the text of a pipe, which then needs no more decoding.
func (f *file) spoolText(text io.Reader) error {
	if f.stored != nil {
		return nil
	}
	f.encoding = charset.Encoding{}
	return f.spool(text)
}

// rewind starts another pass over the text of a stored file.
func (f *file) rewind() (*bufio.Reader, error) {
	f.content, f.read = io.NewSectionReader(f.stored, 0, f.size), 0
	content, err := f.unpack()
	return f.text(content), err
}

func (f *file) unpack() (*bufio.Reader, error) {
	content := bufio.NewReaderSize(f, bufferBytes)
	start, err := peek(content, 2)
	if f.gzipped = string(start) == "\x1f\x8b"; err != nil || !f.gzipped {
		return content, err
	}
	unzipped, err := gzip.NewReader(content)
	if err != nil {
		return nil, fmt.Errorf("the gzip header is damaged: %w", err)
	}
	return bufio.NewReaderSize(gzipContent{unzipped}, bufferBytes), nil
}

// gzipContent says what an unexpected end means.
type gzipContent struct{ io.Reader }

func (g gzipContent) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the gzip data is cut short")
	}
	return n, err
}

// interruptible lets Ctrl-C end a read from a silent pipe or terminal. The goroutine ends with its last read.
func interruptible(ctx context.Context, source io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, source)
		w.CloseWithError(err)
	}()
	return r
}
