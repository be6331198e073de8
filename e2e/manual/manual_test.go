//go:build unix

// Package manual follows the pages that a new user follows, and checks the links of all.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const root = "../.."

func TestMain(m *testing.M) { testenv.Suite{Quick: "Link"}.Main(m) }

func (r *reader) useNewServers() {
	r.run("export DATABASE_URL='" + testenv.Database(r) + "' NATS_URL='" + testenv.PrivateNATS(r, 0) + "'")
}

func TestTheREADME(t *testing.T) {
	r := newReader(t)
	blocks := blocksOf(read(t, "README.md"))
	r.follow(blocks[0])
	// The first example is of a definition that has been deployed.
	r.useNewServers()
	r.run("pgjoin generate && pgjoin migrate up && { pgjoin worker & }")
	r.follow(blocks[1:]...)
}

func TestTheTutorial(t *testing.T) {
	newReader(t).follow(blocksOf(read(t, "docs/tutorial.md"))...)
}

func TestEachRecipe(t *testing.T) {
	t.Parallel()
	for _, recipe := range strings.Split(read(t, "docs/recipes.md"), "\n## ")[1:] {
		title, _, _ := strings.Cut(recipe, "\n")
		t.Run(title, func(t *testing.T) {
			blocks := blocksOf(recipe)
			if !slices.ContainsFunc(blocks, func(b block) bool { return b.language == "console" }) {
				t.Fatal("the recipe shows no result")
			}
			newReader(t).follow(blocks...)
		})
	}
}

func TestTheProgramThatOpensThePackagesDoc(t *testing.T) {
	r := newReader(t)
	var program string
	for line := range strings.Lines(read(t, "doc.go")) {
		if code, ok := strings.CutPrefix(line, "//\t"); ok {
			program += code
		}
	}
	r.useNewServers()
	r.follow(block{language: "go", mark: "main.go", text: program},
		block{language: "sh", text: "go mod init example\ngo get " + module + "\ngo build -ldflags=-w\n"},
		block{language: "console", mark: "&", text: "$ ./example\n...+1 {\"spent\": 120, \"customer\": \"ann\"}...\n"})
}

var (
	link      = regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	pages, err := filepath.Glob(root + "/docs/*.md")
	testenv.Must(t, err)
	readme := read(t, "README.md")
	for _, page := range append(pages, root+"/README.md") {
		page = strings.TrimPrefix(page, root+"/")
		if page != "README.md" && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if match[2] != "" && !slices.Contains(anchors(read(t, target)), match[2]) {
				t.Errorf("%s links to %s%s, which is no heading", page, target, match[2])
			}
		}
	}
}

func anchors(page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
		all = append(all, "#"+strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}
