package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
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
	t := w.newTab()
	t.open(strings.TrimSpace(w.belay(append([]string{"ui"}, args...)...)))
	return t
}

// newTab starts a browser that is not signed in, and takes any certificate.
func (w *world) newTab() tab {
	w.Helper()
	testkit.Need(w.TB, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.WindowSize(1280, 1000), chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, giveUp := context.WithTimeout(w.Context(), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	w.Cleanup(func() {
		closeTab()
		closeBrowser()
		giveUp()
	})
	return tab{w, ctx}
}

func (t tab) do(actions ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	testkit.Check(t, chromedp.Do(t.ctx, actions...))
}

func (t tab) open(url string) {
	t.Helper()
	t.do(chromedp.Navigate(url))
}

// visit opens a path of the page's.
func (t tab) visit(path string) {
	t.Helper()
	t.open(t.server().PageURL + path)
}

func (t tab) cookie() string {
	t.Helper()
	found, err := chromedp.Call(t.ctx, network.GetCookies, network.GetCookiesParams{})
	testkit.Check(t, err)
	return found.Cookies[0].Name + "=" + found.Cookies[0].Value
}

func (t tab) resize(width, height int64) {
	t.Helper()
	t.do(chromedp.EmulateViewport(width, height))
}

// typeOn types into whatever has the focus.
func (t tab) typeOn(keys string) {
	t.Helper()
	t.do(chromedp.KeyEvent(keys))
}

// all returns a property of each element e that a selector finds, with commas between.
func (t tab) all(selector, property string) string {
	return t.value(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.%s)", selector, property))
}

func (t tab) click(selector string) {
	t.Helper()
	// The page may replace the element between the search and the click.
	testkit.Until(t, selector+" is clicked", func() bool { return chromedp.Do(t.ctx, chromedp.Click(chromedp.CSS(selector))) == nil })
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

// link returns the address of the link with some text, in the page or its frames.
func (t tab) link(text string) string {
	t.Helper()
	t.shows(text)
	return t.value(fmt.Sprintf(`[document, ...[...document.querySelectorAll("iframe")].map(f => f.contentDocument)].flatMap(d => [...d.links]).find(a => a.innerText == %q).href`, text))
}

// shows waits until the page has shown each of the words.
func (t tab) shows(words ...string) {
	t.Helper()
	for _, word := range words {
		testkit.Until(t, "the page shows "+word, func() bool { return strings.Contains(t.text(), word) })
	}
}

// shoot checks that the page fits a desk and a phone, and that axe finds nothing serious there. With SCREENSHOTS set to a
// directory, it saves pictures there, in light and dark.
func (t tab) shoot(name string) {
	t.Helper()
	axe, err := os.ReadFile(filepath.Join(os.Getenv("NODE_PATH"), "axe-core/axe.min.js"))
	if err != nil {
		testkit.Missing(t.TB, "axe-core in NODE_PATH")
	}
	t.value("(() => {" + string(axe) + "\n})()")
	for _, look := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 390, 1200}, {"phone-dark", "dark", 390, 1200}, {"dark", "dark", 1280, 1000}, {"light", "light", 1280, 1000}} {
		t.resize(look.width, look.height)
		_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}})
		testkit.Check(t, err)
		testkit.Equal(t, name+" fits on "+look.name, t.value("(scrollTo(0, 0), document.documentElement.scrollWidth <= innerWidth)"), "true")
		t.value(`window.found = "", axe.run({resultTypes: ["violations"]}).then(({violations}) => found = "serious: " + violations
			.filter(v => ["serious", "critical"].includes(v.impact)).map(v => v.id + " at " + v.nodes.map(n => n.target)))`)
		testkit.Until(t, "axe has looked", func() bool { return t.value("found") != "" })
		testkit.Equal(t, "what axe finds in "+name+" on "+look.name, t.value("found"), "serious: ")
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			time.Sleep(1500 * time.Millisecond) // for what loads as it comes into view
			png, err := chromedp.Run(t.ctx, chromedp.CaptureScreenshot())
			testkit.Check(t, err)
			testkit.Check(t, os.WriteFile(filepath.Join(dir, name+"-"+look.name+".png"), png, 0o600))
		}
	}
}
