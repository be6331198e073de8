package definition

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAQuerysFileIsReadAsEditorsSaveItAndItsMistakesArePlacedThere(t *testing.T) {
	dir := t.TempDir()
	load := func(sql string) (*File, error) {
		for name, text := range map[string]string{"joins.yaml": twoEvents + "  j: {query: {file: j.sql}}\n", "j.sql": sql} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return Load(filepath.Join(dir, "joins.yaml"))
	}
	const want = "-- é\nselect k\nfrom a;"
	if file, err := load("\uFEFF\r\n" + strings.ReplaceAll(want, "\n", "\r\n") + "\r\n"); err != nil || file.Joins[0].Query != want {
		t.Errorf("got %v, %v", file, err)
	}
	if _, err := load("\r\nselect k,\r\n 'é', kk from a"); err == nil || !strings.Contains(err.Error(), `j.sql:3:7: joins.j.query: there is no column "kk"`) {
		t.Errorf("got %v", err)
	}
}
