//go:build unix

package stack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ulikunitz/xz"
)

var silent = slog.New(slog.DiscardHandler)

type entry struct{ name, content, link string }

func buildJar(t *testing.T, entries ...entry) []byte {
	t.Helper()
	var jar bytes.Buffer
	zipped := zip.NewWriter(&jar)
	member, err := zipped.Create("postgres.txz")
	must(t, err)
	compressed, err := xz.NewWriter(member)
	must(t, err)
	archive := tar.NewWriter(compressed)
	for _, e := range entries {
		header := tar.Header{Name: e.name, Mode: 0o755, Size: int64(len(e.content))}
		if e.link != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.link
		}
		must(t, archive.WriteHeader(&header))
		_, err := archive.Write([]byte(e.content))
		must(t, err)
	}
	must(t, archive.Close())
	must(t, compressed.Close())
	must(t, zipped.Close())
	return jar.Bytes()
}

// serveMirror serves jar with the checksum of published, and counts the downloads.
func serveMirror(t *testing.T, jar, published []byte) *atomic.Int32 {
	var downloads atomic.Int32
	artifact := "embedded-postgres-binaries-" + platform()
	path := "/io/zonky/test/postgres/" + artifact + "/" + downloadVersion + "/" + artifact + "-" + downloadVersion + ".jar"
	mux := http.NewServeMux()
	mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		_, _ = w.Write(jar)
	})
	mux.HandleFunc(path+".sha256", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%x", sha256.Sum256(published))
	})
	mirror := httptest.NewServer(mux)
	t.Cleanup(mirror.Close)
	t.Setenv(mirrorVariable, mirror.URL)
	return &downloads
}

func TestMachineWithoutPostgresDownloadsItOnce(t *testing.T) {
	installed, err := findBinaries(t.Context(), anyVersion, accountFor(""), silent)
	must(t, err)
	jar := buildJar(t,
		entry{name: "./bin/postgres", content: fmt.Sprintf("#!/bin/sh\nexec '%s/postgres' \"$@\"\n", installed)},
		entry{name: "./bin/initdb", link: filepath.Join(installed, "initdb")})
	downloads := serveMirror(t, jar, jar)

	cache, err := TempDir()
	must(t, err)
	defer cache.Close()
	t.Setenv(cacheVariable, cache.Path)
	t.Setenv(binVariable, "")
	t.Setenv("PATH", "")
	places := usualPlaces
	usualPlaces = nil
	defer func() { usualPlaces = places }()

	if got := queryText(t, startPostgres(t, PostgresOptions{}).URL(), "SELECT 'running'"); got != "running" {
		t.Errorf("got %q", got)
	}
	bin, err := findBinaries(t.Context(), anyVersion, accountFor(""), silent)
	must(t, err)
	if !strings.HasPrefix(bin, cache.Path) || downloads.Load() != 1 {
		t.Errorf("found %s after %d downloads", bin, downloads.Load())
	}
}

func TestBadDownloadInstallsNothing(t *testing.T) {
	good := buildJar(t, entry{name: "bin/postgres", content: "x"})
	stray := buildJar(t, entry{name: "bin/postgres", content: "x"}, entry{name: "../stray", content: "x"})
	for name, c := range map[string]struct {
		jar, published []byte
		want           string
	}{
		"cut short":      {good[:len(good)/2], good, "checksum"},
		"not an archive": {[]byte("<html>"), []byte("<html>"), "not a valid zip"},
		"stray path":     {stray, stray, "escapes"},
	} {
		t.Run(name, func(t *testing.T) {
			serveMirror(t, c.jar, c.published)
			cache := t.TempDir()
			_, err := downloadedBinaries(t.Context(), cache, silent)
			wantError(t, err, c.want)
			left, err := os.ReadDir(cache)
			must(t, err)
			if len(left) != 1 || filepath.Ext(left[0].Name()) != ".lock" {
				t.Errorf("the cache holds %v", left)
			}
		})
	}
}

func TestFailedDownloadHidesTheMirrorsPassword(t *testing.T) {
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	t.Setenv(mirrorVariable, "http://me:secret@"+mirror.Listener.Addr().String())
	_, err := downloadedBinaries(t.Context(), t.TempDir(), silent)
	wantError(t, err, "404")
	if strings.Contains(fmt.Sprint(err), "secret") {
		t.Errorf("the error shows the password: %v", err)
	}
}
