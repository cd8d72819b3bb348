package tests

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/belay/belay/internal/testkit"
)

// A tab is a page in Chromium.
type tab struct {
	*world
	ctx context.Context //nolint:containedctx // chromedp keeps the tab in it
}

// browser opens the link that `belay ui` gives.
func (w *world) browser(args ...string) tab {
	w.Helper()
	testkit.Need(w.TB, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.WindowSize(1280, 1000),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, giveUp := context.WithTimeout(w.Context(), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	w.Cleanup(func() {
		closeTab()
		closeBrowser()
		giveUp()
	})
	t := tab{w, ctx}
	t.open(strings.TrimSpace(w.belay(append([]string{"ui"}, args...)...)))
	return t
}

func (t tab) do(actions ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	testkit.Check(t, chromedp.Do(t.ctx, actions...))
}

func (t tab) open(url string) {
	t.Helper()
	t.do(chromedp.Navigate(url))
}

func (t tab) click(selector string) {
	t.Helper()
	t.do(chromedp.Click(chromedp.CSS(selector)))
}

// keys types into an element.
func (t tab) keys(selector, keys string) {
	t.Helper()
	t.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(keys))
}

// value returns that of an expression, or "" while the page is loading.
func (t tab) value(expression string) string {
	value, _ := chromedp.Run(t.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

// text includes that of frames, in which the Temporal UI renders Markdown.
func (t tab) text() string {
	return t.value(`[document, ...[...document.querySelectorAll("iframe")].map(f => f.contentDocument)].map(d => d?.body?.innerText).join()`)
}

// shows waits until the page has shown each of the words.
func (t tab) shows(words ...string) {
	t.Helper()
	for _, word := range words {
		testkit.Until(t, "the page shows "+word, func() bool { return strings.Contains(t.text(), word) })
	}
}

// shoot checks that the page fits a desk and a phone. With SCREENSHOTS set to a
// directory, it saves pictures there, in light and dark.
func (t tab) shoot(name string) {
	t.Helper()
	for _, look := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 390, 1400}, {"dark", "dark", 1280, 1000}, {"light", "light", 1280, 1000}} {
		t.do(chromedp.EmulateViewport(look.width, look.height))
		_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}})
		testkit.Check(t, err)
		testkit.Equal(t, name+" fits on "+look.name, t.value("(scrollTo(0, 0), document.documentElement.scrollWidth <= innerWidth)"), "true")
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			time.Sleep(1500 * time.Millisecond) // for what loads as it comes into view
			png, err := chromedp.Run(t.ctx, chromedp.CaptureScreenshot())
			testkit.Check(t, err)
			testkit.Check(t, os.WriteFile(filepath.Join(dir, name+"-"+look.name+".png"), png, 0o600))
		}
	}
}
