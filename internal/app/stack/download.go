package stack

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/ulikunitz/xz"
)

// The download is the zonky project's build of Postgres: a .txz inside a .jar, in a Maven repository.
const (
	downloadMajor   = 17
	downloadVersion = "17.5.0"
	defaultMirror   = "https://repo1.maven.org/maven2"
	mirrorVariable  = "PGJOIN_POSTGRES_MIRROR"
	cacheVariable   = "PGJOIN_CACHE_DIR"
	downloadTimeout = 15 * time.Minute
)

// cacheDir is empty if the user has no cache directory.
func cacheDir() string {
	if dir := os.Getenv(cacheVariable); dir != "" {
		return dir
	}
	// Root's own cache is out of reach of the account that runs Postgres.
	if os.Geteuid() == 0 {
		return "/var/cache/pgjoin"
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "pgjoin")
}

// platform is the name that the builds give to this system.
func platform() string {
	if runtime.GOOS == "windows" {
		// There is no build for arm64, where Windows 11 emulates this one.
		return "windows-amd64"
	}
	name := runtime.GOOS + "-" + runtime.GOARCH
	if runtime.GOARCH == "arm64" {
		name += "v8"
	}
	if _, err := os.Stat("/etc/alpine-release"); err == nil {
		name += "-alpine"
	}
	return name
}

// downloadedBinaries returns the bin directory of the cached download, fetching it first if need be.
func downloadedBinaries(ctx context.Context, cache string, log *slog.Logger) (string, error) {
	if cache == "" {
		return "", fmt.Errorf("there is no cache directory: set %s", cacheVariable)
	}
	home, err := filepath.Abs(filepath.Join(cache, "postgres-"+downloadVersion+"-"+platform()))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	// Test binaries start together: one downloads while the others wait.
	lock := flock.New(home + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	if _, err := os.Stat(home); err != nil {
		log.Info("downloading Postgres, once", "version", downloadVersion, "into", home)
		if err := install(ctx, home); err != nil {
			return "", err
		}
	}
	return filepath.Join(home, "bin"), nil
}

// install makes home appear whole or not at all.
func install(ctx context.Context, home string) error {
	artifact := "embedded-postgres-binaries-" + platform()
	address := fmt.Sprintf("%s/io/zonky/test/postgres/%s/%s/%[2]s-%[3]s.jar",
		strings.TrimRight(cmp.Or(os.Getenv(mirrorVariable), defaultMirror), "/"), artifact, downloadVersion)
	jar, err := fetch(ctx, address)
	if err != nil {
		return err
	}
	published, err := fetch(ctx, address+".sha256")
	if err != nil {
		return err
	}
	if sum := sha256.Sum256(jar); !bytes.HasPrefix(published, []byte(hex.EncodeToString(sum[:]))) {
		return fmt.Errorf("%s does not match its published SHA-256 checksum", artifact)
	}
	staging := home + ".partial"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := unpackJar(jar, staging); err != nil {
		return fmt.Errorf("unpack %s: %w", artifact, err)
	}
	return os.Rename(staging, home)
}

func fetch(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		// The parser's error quotes the address, which may hold a password.
		return nil, fmt.Errorf("%s is not a URL", mirrorVariable)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", request.URL.Redacted(), response.Status)
	}
	return io.ReadAll(response.Body)
}

func unpackJar(jar []byte, dir string) error {
	archive, err := zip.NewReader(bytes.NewReader(jar), int64(len(jar)))
	if err != nil {
		return err
	}
	names, _ := fs.Glob(archive, "*.txz")
	if len(names) == 0 {
		return errors.New("it holds no .txz file")
	}
	compressed, err := archive.Open(names[0])
	if err != nil {
		return err
	}
	defer compressed.Close()
	plain, err := xz.NewReader(bufio.NewReader(compressed))
	if err != nil {
		return err
	}
	return unpackTar(tar.NewReader(plain), dir)
}

func unpackTar(archive *tar.Reader, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir) // refuses any entry that leads out of dir
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := unpackEntry(root, header, archive); err != nil {
			return err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := filepath.Clean(header.Name)
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, header.FileInfo().Mode().Perm())
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	return nil
}
