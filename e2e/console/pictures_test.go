//go:build chromium && pictures

package console

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// TestPicturesOfABusyJoin leaves screenshots in the test's artifact directory. The light one is docs/console.png.
func TestPicturesOfABusyJoin(t *testing.T) {
	s := newSite(t, "SHOP", "")
	s.publishVisit("v-20417", "12,99 EUR")
	s.awaitRead("conversions", 7)
	b := s.browse()
	b.enter("#search input", "v-20417")
	b.counts("#timeline .match", 2)
	b.do(chromedp.Blur(chromedp.CSS("#search input")))

	// Long enough for pending rows of two ages.
	for start, n := time.Now(), 0; time.Since(start) < 75*time.Second; time.Sleep(100 * time.Millisecond) {
		for range 12 + int(5*math.Sin(time.Since(start).Seconds()/7)) {
			n++
			s.publishVisitor(n)
		}
	}

	save := func(name string) {
		testenv.Must(t, os.WriteFile(filepath.Join(t.ArtifactDir(), name), run(b, chromedp.FullScreenshot(100)), 0o600))
	}
	for _, scheme := range []string{"light", "dark"} {
		b.setScheme(scheme)
		save(scheme + ".png")
	}
	b.do(chromedp.EmulateViewport(390, 844))
	b.holds("document.querySelector('.ground').getBBox().width < 390")
	save("phone.png")
}

// publishVisitor sends a click, most often with a purchase; now and then that is repeated, alone or without a time.
func (s *site) publishVisitor(n int) {
	visitor, at := fmt.Sprint("w-", n), time.Now().UTC().Format(time.RFC3339)
	purchase := fields{"purchase_id": fmt.Sprint("p", n), "visitor": visitor, "at": at, "amount": "20"}
	if n%23 != 0 {
		s.publish("click", fields{"click_id": fmt.Sprint("c", n), "visitor": visitor, "at": at})
	}
	if n%701 == 0 {
		delete(purchase, "at")
	}
	if n%5 != 0 {
		s.publish("purchase", purchase)
	}
	if n%61 == 1 {
		s.publish("purchase", purchase)
	}
}
