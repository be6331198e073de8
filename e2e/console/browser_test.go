//go:build chromium

package console

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

// browse opens the console. The test fails if a script throws, or the page asks for anything from another origin.
func (s *site) browse() *browser {
	ctx, stop := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:],
		[]chromedp.ExecAllocatorOption{
			chromedp.DisableGPU,
			chromedp.WSURLReadTimeout(testenv.Patience),
			chromedp.Flag("disable-background-networking", true),
			chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-proxy-server", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		})...)

	var mutex sync.Mutex
	var faults []string
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("a script threw %+v", event.ExceptionDetails.Exception))
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(event.Request.URL, s.url) {
				faults = append(faults, "the page asked for "+event.Request.URL)
			}
		}
	}))
	s.t.Cleanup(func() {
		closeTab()
		stop()
		mutex.Lock()
		defer mutex.Unlock()
		for _, fault := range faults {
			s.t.Error(fault)
		}
	})
	// The browser lives as long as the context of its first action, so that one has no timeout.
	testenv.Must(s.t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900)))
	b := &browser{t: s.t, ctx: ctx}
	b.do(chromedp.Navigate(s.url))
	return b
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	testenv.Must(b.t, err)
	return result
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

// enter replaces a field's text from the keyboard, and presses Enter.
func (b *browser) enter(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.CSS(selector)), chromedp.Focus(chromedp.CSS(selector)),
		chromedp.Evaluate[chromedp.Void]("document.activeElement.select()"), chromedp.KeyEvent(keys+kb.Enter))
}

func (b *browser) setScheme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testenv.Must(b.t, err)
}

// sees waits until an element shows each text. Any run of white space counts as one space.
func (b *browser) sees(selector string, texts ...string) {
	b.t.Helper()
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(' ')", selector)
	testenv.Eventually(b.t, func() error {
		shown := strings.Join(strings.Fields(run(b, chromedp.Evaluate[string](script))), " ")
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s shows %q, want %q in it", selector, shown, text)
			}
		}
		return nil
	})
}

// holds waits until a JavaScript condition is true.
func (b *browser) holds(condition string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if !run(b, chromedp.Evaluate[bool](condition)) {
			return fmt.Errorf("not so: %s", condition)
		}
		return nil
	})
}

func (b *browser) counts(selector string, want int) {
	b.t.Helper()
	b.holds(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, want))
}
