package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// mending is a run that mends a function, for the pictures' sake as much as the test's.
func mending(g testkit.Gate) scripted.Script {
	turns := []scripted.Reply{
		scripted.Bash("sh test.sh").Saying("I'll start by running the tests."),
		scripted.Use("edit", "path", "mean.sh", "old", "echo $((sum / $#))", "new", "[ $# -gt 0 ] || { echo 0; exit; }\necho $((sum / $#))").
			Saying("`mean.sh` divides by the number of arguments, so it fails when there are **none**."),
		scripted.Bash("sh test.sh", g.Wait()),
		scripted.Bash("rm notes.txt").Saying("The notes describe only this bug."),
		scripted.Say("The tests pass.\n\n- `mean.sh` now prints 0 for an empty list.\n- I removed `notes.txt`, which described only that bug."),
	}
	return func(r scripted.Request) scripted.Reply {
		reply := turns[min(r.Turn, len(turns))-1]
		switch {
		case r.Prompt == "Choose a licence for the project" && r.Turn == 1:
			return scripted.UseJSON("ask_user_question", `{"question": "Should changes have to be shared back?", "options": ["Yes", "No"]}`)
		case r.Prompt == "Choose a licence for the project":
			return scripted.Say("You said " + r.LastResult())
		case r.Prompt == "Upgrade the dependencies":
			return scripted.Status(401, `{"error": {"message": "invalid key"}}`)
		case len(r.Said) > 1:
			reply = scripted.Say("Heard: " + r.LastSaid())
		}
		reply.Usage.Input = 3000 + 2100*r.Turn
		return reply
	}
}

func TestPageWatchesAcrossAKillApprovesAndForks(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{
		"stats/mean.sh": "sum=0\nfor n; do sum=$((sum + n)); done\necho $((sum / $#))\n", "stats/notes.txt": "mean.sh fails on an empty list\n",
		"stats/test.sh": "check() { [ \"$(sh mean.sh $2)\" = $1 ] && echo \"ok    mean of [$2]\" || { echo \"FAIL  mean of [$2]\"; exit 1; }; }\ncheck 2 '1 2 3'\ncheck 0 ''\n",
	}, mending(g)).pinned().with("BELAY_MODEL=anthropic/claude-haiku-4-5")
	w.dir += "/stats"
	w.profile("default", "permissions: {ask: [bash(rm *)]}\non_interrupt: rerun")
	tab := w.browser()
	tab.shows("No runs yet")
	w.exits(3, "run", "Choose a licence for the project", "--id", "licence")
	w.exits(1, "run", "Upgrade the dependencies")
	w.belay("run", "Make the tests pass", "--id", "k3v7q2m5xa", "--detach")
	tab.click("#run-k3v7q2m5xa a")

	tab.shows("running the tests", "FAIL  mean of []", "+[ $# -gt 0 ]", "at the gate\n")
	tab.keys("#text", "half typed")
	tab.value("window.loaded = 'once'")
	w.crash()
	tab.shows("A step was rolled back")
	g.Open(w)
	tab.shows("May the agent do this?", "bash: rm notes.txt", "Spend", "peak 9.3k tokens")
	testkit.Equal(t, "the page, what was typed, and the focus", tab.value("[loaded, text.value, document.activeElement.id]"), "once,half typed,text")
	testkit.Equal(t, "the first turn is there once", strings.Count(tab.text(), "running the tests"), 1)
	tab.shoot("approval")
	tab.keys(".ask .primary", "\r")
	tab.shows("completed", "now prints 0", "-mean.sh fails")

	tab.keys("#turn-1 [data-opens=fork]", "\r")
	tab.keys("#fork-prompt", "Fail with a message instead")
	tab.shoot("fork")
	tab.keys("#fork-prompt", "\t\r")
	tab.shows("Forked from turn 1 of", "Heard: Fail with a message instead", "Forks and children", "completed")
	tab.keys("#text", "and more\t\r")
	tab.shows("Heard: and more")
	tab.click(".tree a")
	tab.shows("now prints 0", "Forks and children")
	tab.shoot("run")

	tab.click(".brand")
	tab.shows("Needs you", "asks: Should changes", "refused the key")
	testkit.Equal(t, "the first run", tab.value("document.querySelector('.runs li').id"), "run-licence")
	tab.click("#run-licence a")
	tab.shoot("question")
	tab.click(".ask .primary")
	tab.shows("the answer is empty")
	tab.click("[value=No]")
	tab.shows("You said")
	testkit.Equal(t, "the answer", all[belay.InputReceived](w.events("licence"))[0].Text, "No")
}

func TestPageKeepsMarkupAsTextAndPagesBack(t *testing.T) {
	t.Parallel()
	var fetched atomic.Bool
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Store(true) }))
	defer remote.Close()
	markup := `<img src="` + remote.URL + `" onerror="document.title='ran'">`
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		switch {
		case r.Turn < 45:
			return scripted.Bash(fmt.Sprint("true ", r.Turn))
		case r.Turn == 45:
			return scripted.Bash(`printf '\033[31mred<i>\n' | tee '<u>name'`).Saying("See " + markup + " ![x](" + remote.URL + ") [y](javascript:alert(1))\n\n<script>document.title='ran'</script>")
		}
		return hanging()
	})
	w.belay("run", "<b>bold</b>", "--id", "r", "--detach")
	await[belay.TextDelta](w, "r", 1, func(d belay.TextDelta) bool { return strings.Contains(d.Text, "see.") })

	testkit.Equal(t, "the news for a page that has missed it all", w.api().call(200, "GET /runs/r/news?after=0", ""), `<p id="stale"></p>`)

	tab := w.browser()
	tab.visit("/runs/r")
	tab.value("scrollTo(0, 1e6)")
	tab.shows("<b>bold</b>", markup, "<script>", "red<i>", "<u>name", "[31mred")
	testkit.Equal(t, "elements that the run made", tab.value(`document.querySelectorAll("main :is(img, script, i, u, h1 b, [href^=javascript])").length`), "0")
	testkit.Equal(t, "something was fetched", fetched.Load(), false)

	tab.click("#retry")
	tab.shows("retried on request")
	tab.click("#cancel")
	tab.shows("ended as cancelled")
	for _, turns := range []string{"13", "25", "37", "47"} {
		testkit.Until(t, "the page has "+turns+" turns", func() bool { return tab.value(`document.querySelectorAll(".turn").length`) == turns })
		tab.value(`document.getElementById("earlier")?.click()`)
	}
}

func TestPageShowsEachFilesOwnDiff(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"a.txt": "", "b.txt": ""}, func(r scripted.Request) scripted.Reply {
		if r.Turn == 1 {
			return scripted.Bash("chmod 600 a.txt; echo new > b.txt")
		}
		return scripted.Turns(scripted.Reply{}, scripted.Bash("true"), scripted.Say("Done."))(r)
	})
	w.belay("run", "work", "--id", "r")
	tab := w.browser("r")
	tab.shows("+new")
	testkit.Equal(t, "files", tab.value(`[...document.querySelectorAll(".file")].map(f => f.querySelector("code").innerText + ":" + f.querySelectorAll(".add").length)`), "a.txt:0,b.txt:1")
}

// doubleClick clicks on an element, and again at the same place once the page has changed.
func (t tab) doubleClick(selector string, changed func() bool) {
	t.Helper()
	var at struct{ X, Y float64 }
	testkit.Until(t, "the page has "+selector, func() bool {
		return json.Unmarshal([]byte(t.value(`(e => (e.scrollIntoView({block: "center"}), JSON.stringify(e.getBoundingClientRect())))(document.querySelector("`+selector+`"))`)), &at) == nil
	})
	// Each event says when it happened, so that the clicks are 450 ms apart however slow this machine is.
	began := time.Now()
	for click := range 2 {
		for _, kind := range []input.DispatchMouseEventType{"mousePressed", "mouseReleased"} {
			_, err := chromedp.Call(t.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{
				Type: kind, X: at.X + 8, Y: at.Y + 8, Button: "left", ClickCount: int64(click + 1),
				Timestamp: input.TimeSinceEpoch(float64(began.UnixMilli()+450*int64(click)) / 1000),
			})
			testkit.Check(t, err)
		}
		testkit.Until(t, "the page has changed", changed)
	}
}

func TestDoubleClickGivesOneOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, echoing(scripted.Bash("touch one", "touch two", "touch six")))
	w.profile("default", "permissions: {ask: [bash]}")
	w.exits(3, "run", "work", "--id", "r")
	tab := w.browser("r")
	tab.value(`window.orders = 0, document.addEventListener("submit", () => orders++, true)`)
	shows := func(selector, words string) func() bool {
		return func() bool {
			return strings.Contains(tab.value(`document.querySelector("`+selector+`")?.innerText`), words)
		}
	}
	tab.doubleClick(".ask .primary", shows(".ask", "touch two"))
	testkit.Equal(t, "orders after Approve", tab.value("orders"), "1")
	tab.doubleClick("#cancel", shows("#go-on", "Resume"))
	testkit.Equal(t, "orders after Cancel", tab.value("orders"), "2")
	testkit.Equal(t, "status", w.show("r").Status, belay.Cancelled)
}

func TestCookieGoesToNoOtherPort(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.Cookies()), " cookies") }))
	defer other.Close()
	tab := newWorld(t, testkit.Tree{}, nil).browser()
	tab.shows("No runs yet")
	for _, host := range []string{"127.0.0.1", "localhost"} {
		tab.open(strings.Replace(other.URL, "127.0.0.1", host, 1))
		testkit.Contains(t, tab.text(), "0 cookies")
	}
}
