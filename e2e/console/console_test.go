//go:build chromium

package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const markup = `<img src=x onerror=alert(1)>&amp;#"'+%`

func TestConsoleExplainsAKeyMadeOfHTMLAsText(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Name(t), "")
	s.publishVisit(markup, "<i>9</i>")
	s.publish("click", fields{"click_id": "<i>c4</i>", "visitor": markup, "at": "2026-03-02T13:00:00Z"})
	s.publish("payment", fields{"payment_id": "p1", "shop": markup, "order_id": "7"})
	s.publish("order", fields{"shop": markup, "order_id": "7"})
	s.awaitRead("conversions", 10)
	s.awaitRead("order_payments", 10)
	b := s.browse()

	b.sees("#joins", "conversions", "order_payments")
	b.sees("#ledger", "10 read", "applied 7", "ignored 2", "rejected 1")
	b.sees("#ttls", "pending 6 h", "state 30 d", "results for ever")
	b.sees("#pending", "click purchase", " 2 1 ")
	b.sees("#dead-letters", "invalid purchase.amount 1", "is not a number")
	b.sees("#rate", "events read a second")
	b.counts(".chart polyline", 2)

	b.enter("#search input", markup+"?")
	b.sees("#explanation", "Nothing is stored for “"+markup+"?”")

	b.enter("#search input", markup)
	b.sees("#explanation", "matched purchase p1", "purchase p2 is 4 min 37 s too late for the window", "click <i>c4</i>", "<i>9</i>")
	b.sees("#timeline figcaption", "By event time · 2026-03-02 UTC")
	b.counts("#timeline .window", 7)
	b.counts("#timeline .match", 2)
	b.counts("#timeline .dot.alone", 3)
	b.holds("[...document.querySelectorAll('#timeline .id')].some(e => e.textContent === '<i>c4</i>')")
	b.counts("main img, main i", 0)

	// The URL alone brings the search back.
	b.do(chromedp.Reload())
	b.counts("#timeline .match", 2)
	b.holds(fmt.Sprintf("document.querySelector('#search input').value === %q", markup))

	b.setScheme("light")
	b.holds("getComputedStyle(document.documentElement).backgroundColor === 'rgb(246, 247, 249)'")
	b.setScheme("dark")
	b.holds("getComputedStyle(document.documentElement).backgroundColor === 'rgb(15, 18, 23)'")

	b.do(chromedp.EmulateViewport(360, 740))
	b.holds("document.documentElement.scrollWidth <= 360 && document.querySelector('.ground').getBBox().width < 360")

	// A join without event time, and with a key of two fields, by keyboard alone.
	b.do(chromedp.Focus(chromedp.CSS("#joins a")), chromedp.KeyEvent(kb.Tab+kb.Enter))
	b.sees("#heading", "order_payments")
	b.sees("#pending", "No row is waiting")
	b.sees("#dead-letters", "There are no dead letters")
	b.enter("#search input", markup+kb.Tab+"7")
	b.sees("#timeline figcaption", "By arrival")
	b.counts("#timeline .match", 1)
	b.enter("#search input", markup+kb.Tab+"<i>seven")
	b.sees("#explanation", "The search failed", "<i>seven")
	b.counts("main img, main i, #timeline figure", 0)
}

func TestConsoleAsksForTheTokenAndOwnsUpToAnOutage(t *testing.T) {
	t.Parallel()
	const token = "the-console-tests-own-long-token"
	s := newSite(t, testenv.Name(t), token)
	b := s.browse()

	b.sees("#sign-in", "needs its token")
	b.counts("#joins a", 0)
	b.enter("#token", "another")
	b.sees("#sign-in", "refused that token")
	b.enter("#token", token)
	b.sees("#ledger", "0 read")

	b.do(chromedp.Reload())
	b.sees("#ledger", "0 read")
	s.publishVisit("v1", "1")
	b.sees("#ledger", "7 read")

	b.do(chromedp.Evaluate[chromedp.Void]("location.hash = 'join=gone'"))
	b.sees("#notice", "There is no join named “gone”")

	_ = s.worker.Kill()
	b.sees("#connection", "out of date", "does not answer")
}
