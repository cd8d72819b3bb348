package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/forges"
)

const invoiceCode = "package invoice\n\nimport \"math\"\n\n// Cents returns an amount as whole cents.\nfunc Cents(amount float64) int {\n\treturn int(math.Floor(amount * 100))\n}\n"

// fixingRounding makes three changes, and then repeats what it is told.
func fixingRounding(r scripted.Request) scripted.Reply {
	return echoing(
		scripted.Bash("seq 40000 > a.lock; sed -i s/Floor/Round/ src/invoice/cents.go; echo 'print(\"ok\")' >> z.py").Saying("`Floor` loses a cent, so I will round."),
		scripted.Bash("mkdir docs; mv NOTES docs/notes.txt; echo nine >> docs/notes.txt"),
		scripted.Bash("sed -i 's/whole cents/the nearest cent/' src/invoice/cents.go"),
	)(r)
}

func TestPageStartsReviewsAndTakesATask(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"src/invoice/cents.go": invoiceCode, "z.py": "import os\n", "NOTES": "1\n2\n3\n4\n5\n6\n7\n8\n"}, fixingRounding)
	w.configure(priced)
	testkit.Shell(t, w.dir, "git init -qb main; git add -A; git commit -qm first")
	tab := w.browser()
	tab.keys("#new", "\r")
	tab.keys("#task", "Fix the rounding bug in the invoice export\t"+w.dir+"/nowhere\tgrep -r Round src")
	tab.shoot("start")
	tab.keys("#verify", "\r")
	tab.shows("does not exist")
	tab.keys("#source", kb.End+strings.Repeat(kb.Backspace, len("/nowhere"))+"\r")
	tab.shows("completed", "failed before, passes now", "+40000", "math.Round", `print("ok")`)
	id := w.runs()[0].ID
	testkit.Equal(t, "the first turn's files", tab.all("#turn-1 .file", "dataset.path"), "a.lock,src/invoice/cents.go,z.py")

	tab.keys("#review", "\r")
	tab.shows("4 files", "NOTES → docs/notes.txt", "src/invoice/")
	testkit.Equal(t, "keywords", tab.all(`[data-path$=".go"] .add .keyword`, "innerText"), "return")
	tab.click(`[data-path$=".go"] .add [data-at="7"]`)
	tab.typeOn("What of half a cent?")
	tab.keys(`[data-path="z.py"] [data-comments]`, "\r"+kb.ArrowUp+"\r")
	tab.typeOn("Unused.")
	tab.shoot("review")
	tab.click(`[data-path="a.lock"] summary`)
	tab.shows("+20000", "It has more lines")
	tab.keys(`[data-path$=".go"] .links a`, "\r")
	tab.shows("This one was changed in turn 1, turn 3.", "On z.py, line 1", "Send 2 comments")
	tab.shoot("file")
	tab.keys("#summary", "Nearly.\t\r")
	tab.shows("heard Nearly.")
	testkit.Equal(t, "the message", all[belay.Message](w.events(id))[1].Text,
		"Nearly.\n\nOn src/invoice/cents.go, line 7:\n> return int(math.Round(amount * 100))\n\nWhat of half a cent?\n\nOn z.py, line 1:\n> import os\n\nUnused.")

	tab.visit("/runs/" + id + "/review")
	tab.keys("#compare summary", "\r\t\t1\t2\r")
	tab.shows("1 file", "renamed")
	tab.visit("/runs/" + id + "/turns/2")
	testkit.Equal(t, "the turn that the address leads to", tab.all(":target", "id"), "turn-2")

	testkit.Shell(t, w.dir, "echo 'print(1)' >> z.py")
	tab.keys("#take", "\r")
	tab.keys("#apply", "\r")
	tab.shows("Conflict in z.py", "0 files changed")
	tab.shoot("take")
	testkit.Shell(t, w.dir, "git restore z.py")
	tab.keys("#apply", "\r")
	tab.shows("Changed 5 files in "+w.dir, "is applied to")
	tab.keys("#undo", "\r")
	tab.shows("Put back 5 files")
	testkit.Equal(t, "after the undo", testkit.Shell(t, w.dir, "git status --short"), "")
	tab.keys("#branch", "\r")
	tab.shows("The branch belay/" + id + " has")
	testkit.Contains(t, testkit.Shell(t, w.dir, "git show belay/"+id+":z.py"), "ok")
}

func TestPageHoldsBackAndPublishes(t *testing.T) {
	t.Parallel()
	repo := forges.StartGitHub(t, teamFiles).Repo
	w := newTeam(t, repo, "")
	repo.In("main", "git remote set-url origin "+repo.Address()+"; echo mine > draft; cp -a . "+w.dir)
	w.belay("run", "run: rm draft; echo fixed > log", "--id", "r")
	tab := w.browser("r")
	tab.keys("#take", "\r")
	tab.keys("#apply", "\r")
	tab.shows("Held back draft")
	tab.keys("#publish", "\r")
	tab.shows("The pull request is "+repo.Address(), "Pull request #1 is open")
}

func TestPageGoesBackAndOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		return scripted.Bash(fmt.Sprintf("echo %d by %s >> log", r.Turn, r.Model)).Saying("Let me see.")
	})
	w.exits(3, "run", "Count", "--id", "r", "--max-turns", "25")
	tab := w.browser("r")
	tab.shows("The last thing that it said", "reached the limit of 25 turns")
	testkit.Equal(t, "buttons", tab.all("#orders button", "innerText"), "Resume…,Take…")
	tab.keys("#go-on", "\r")
	tab.keys("#settings .primary", "\r")
	tab.shows("raise that limit here")
	tab.keys("#settings [name=model]", "anthropic/other\t\t26")
	tab.shoot("go-on")
	tab.keys("#settings .primary", "\r")
	tab.shows("reached the limit of 26 turns", "26 by other")

	tab.visit("/runs/r/turns/5")
	tab.keys("#turn-5 [data-opens=rewind]", "\r")
	tab.keys("#rewind [name=stop]", " ")
	tab.shoot("rewind")
	tab.keys("#rewind .primary", "\r")
	tab.shows("Turns 6 to 26 were undone", "Rewound to turn 5")
	testkit.Equal(t, "the turns that it opens on", tab.all(".turn", "id"), "turn-0,turn-1,turn-2,turn-3,turn-4,turn-5,turn-26")
	tab.shoot("rewound")
	w.belay("resume", "r", "--max-turns", "27")
	tab.shows("Turn 27", "reached the limit of 27 turns")
	testkit.Equal(t, "undone, after more news", tab.all(".undone", "id"), "turn-26")
	tab.keys("#turn-26 a.quiet", "\r")
	tab.shows("undone by a rewind", "6 by test")

	w.exits(3, "fork", "r", "Count another way", "--turn", "3", "--id", "f", "--max-turns", "1")
	tab.visit("/runs/f")
	tab.shows("A fork of Count", "before the fork", "2 by test", "Count another way")
	testkit.Equal(t, "a fork's turns", tab.all(".turn", "id"), "r-turn-0,r-turn-1,r-turn-2,r-turn-3,turn-3,turn-4")
	tab.visit("/runs/f/review?from_run=r&from=2")
	tab.shows("+3 by test", "+4 by other")
}

func TestPageShowsAttemptsSideBySide(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	w := newWorld(t, testkit.Tree{}, byModel(map[string]string{"wrong": "touch wrong", "right": g.Wait() + "; touch ok"}))
	w.belay("run", "Make the check pass", "--detach", "--id", "r", "--verify", "test -e ok", "--attempt-models", "anthropic/wrong,openai/right")
	tab := w.browser("r")
	testkit.Until(t, "the page has one attempt's end", func() bool { return tab.all(".attempt .status", "innerText") == "failed,running" })
	g.Open(t)
	attempts := w.children("r")
	tab.shows("Winner", "failed before, and fails now", "Took the result of "+attempts[1].ID, "Took no changes from the failed run "+attempts[0].ID)
	testkit.Until(t, "the tree has every end", func() bool { return tab.all(".tree .dot", "ariaLabel") == "completed,failed,completed" })
	tab.shoot("attempts")
	tab.click(".attempt [href*=from_run]")
	tab.shows("wrong")
}

func TestPageLosesNothingTyped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"a.go": invoiceCode}, func(r scripted.Request) scripted.Reply {
		switch {
		case r.Turn > 1:
			return scripted.Say("Got " + r.LastResult() + strings.Join(r.Said[1:], ""))
		case r.Prompt == "work":
			return delegating("", "Round the cents", "Pick a licence", "Pick a name")
		case r.Prompt == "Round the cents":
			return scripted.Use("write", "path", "a.go", "content", strings.Replace(invoiceCode, "Floor", "Round", 1))
		}
		return scripted.UseJSON("ask_user_question", `{"question": "Which one?", "options": ["This", "That"]}`)
	})
	w.profile("default", "permissions: {ask: [write]}")
	w.belay("run", "work", "--id", "r", "--detach")
	testkit.Until(t, "all three ask", func() bool { return len(w.show("r").Requests) == 3 })
	children := w.children("r")
	card := func(i int) string { return "[id^=ask-" + children[i].ID + "] " }
	tab := w.browser("r")
	tab.shows("From the delegate Round the cents", "From the delegate Pick a licence", "From the delegate Pick a name")
	testkit.Equal(t, "the write", tab.all(".ask :is(.del, .add)", "innerText.trim()"), "-\treturn int(math.Floor(amount * 100)),+\treturn int(math.Round(amount * 100))")
	testkit.Equal(t, "the title and the buttons", tab.value("document.title")+tab.all("#orders button", "innerText"), "Needs you: work · BelayLimits…,Cancel")
	for i, words := range []string{"and add a test", "if it is free", "I cannot say"} {
		tab.keys(card(i)+"textarea", words)
	}
	tab.shoot("children")
	tab.visit("/runs/" + children[0].ID)
	tab.shows("waits for a person")
	tab.visit("/runs/r")
	for i, button := range []string{".primary", "[value=That]", "[data-text=reason]"} {
		tab.keys(card(i)+button, "\r")
		testkit.Until(t, "the card has gone", func() bool { return tab.all(card(i), "id") == "" })
	}
	w.belay("wait", "r")
	for i, want := range []string{"and add a test", "That\n\nif it is free", "I cannot say"} {
		testkit.Contains(t, w.show(children[i].ID).Output, want)
	}
	testkit.Equal(t, "the message box", tab.value("text.value"), "")
}

func TestPageKeepsTheControlsInViewAndShowsWhatIsQueued(t *testing.T) {
	t.Parallel()
	g, talk := testkit.NewGate(t), make(chan struct{})
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
		switch r.Turn {
		case 1:
			return scripted.UseJSON("approve_plan", `{"summary": "A short plan", "steps": ["Look first", "Then leap"]}`)
		case 2:
			return scripted.Bash(g.Wait(), "echo second")
		}
		return scripted.Reply{Text: strings.Repeat("A line of the answer.\n\n", 200), Midway: func(ctx context.Context) {
			select {
			case <-talk:
			case <-ctx.Done():
			}
		}}
	}).pinned()
	w.exits(3, "run", "work", "--id", "r", "--profile", "plan")
	tab := w.browser("r")
	tab.keys(".ask textarea", "typed as someone else approves")
	w.belay("approve", "r")
	tab.shows("at the gate", "Look first", "Then leap")
	testkit.Equal(t, "calls", tab.all("#turn-2 .mark", "ariaLabel"), "running,queued")
	testkit.Equal(t, "the message box", tab.value("text.value"), "typed as someone else approves")

	// The send is held up until more has been typed.
	tab.value(`(real => window.fetch = (url, init) => init ? new Promise(go => window.release = go).then(() => (window.fetch = real, real(url, init))) : real(url))(fetch.bind(window))`)
	tab.keys("#send .primary", "\r")
	tab.keys("#text", kb.End+" and more")
	tab.value("release()")
	tab.shows("Queued, from " + w.show("r").Owner)
	testkit.Equal(t, "what is left", tab.value("text.value"), "and more")
	tab.shoot("queued")

	tab.resize(390, 700)
	tab.keys("#text", "!")
	g.Open(t)
	testkit.Until(t, "the answer has grown", func() bool { return strings.Count(tab.text(), "A line of") == 200 })
	inView := `getBoundingClientRect().top >= 0 && e.getBoundingClientRect().bottom <= innerHeight`
	for _, y := range []string{"scrollY", "2000"} {
		tab.value("scrollTo(0, " + y + ")")
		testkit.Equal(t, "the status, a button and the box are in view", tab.all("#controls .status, #cancel, #text", inView), "true,true,true")
	}
	testkit.Equal(t, "queued, once the model has it", tab.all("#inbox li", "innerText"), "")
	close(talk)

	w.belay("wait", "r")
	w.belay("server", "stop")
	tab.keys("#send .primary", "\r")
	tab.shows("The server does not answer. Trying again", "What you have typed is kept")
	w.belay("server", "start")
	tab.visit("/runs/r")
	testkit.Equal(t, "after a reload", tab.value("text.value"), "and more!")
}

func TestListIsTheMorningsReport(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"billing/a": ""}, func(r scripted.Request) scripted.Reply {
		switch {
		case strings.HasPrefix(r.Prompt, "Ask"):
			return scripted.Use("ask_user_question", "question", "Which?")
		case r.Prompt == "Upgrade the dependencies":
			return scripted.Status(400, "no such thing")
		}
		return scripted.Turns(scripted.Bash("echo x > a"), scripted.Say("It was a banker's tie."))(r)
	})
	w.configure(priced)
	w.belay("run", "Fix the rounding bug in the invoice export. "+strings.Repeat("Take care. ", 30)+"Mind Zürich.", "--id", "fix", "--dir", "billing", "--verify", "test -s a")
	w.exits(1, "run", "Upgrade the dependencies", "--id", "failed")
	w.exits(3, "run", "Port the tests", "--id", "stopped", "--max-turns", "1")
	w.belay("run", "Ask first", "--id", "oldest", "--detach")
	w.until("oldest", belay.Waiting)
	w.belay("schedule", "add", "nightly", "Tidy up", "--cron", "@yearly")
	tab := w.browser()
	tab.shows("billing · fix", "failed before, passes now", "1 file +1 -0", "$0.22", "$0.44 in all", "All 4", "nightly: Tidy up")
	testkit.Equal(t, "what needs a person", tab.all(".urgent li", "id")+" "+tab.value("document.title"), "run-oldest,run-stopped,run-failed (3) Needs you · Belay")
	tab.shoot("list")
	tab.keys("[data-post$=pause]", "\r")
	tab.shows("paused")
	tab.keys("#section-passed", "\r")
	testkit.Until(t, "the list is filtered", func() bool { return tab.all("#runs li", "id") == "run-fix" })

	for _, words := range []string{"rounding invoice", "ZÜRICH", "billing", "banker", "inv exp"} {
		tab.visit("/")
		tab.keys("[name=q]", words+"\r")
		testkit.Until(t, "a search finds "+words, func() bool { return tab.all("#runs li", "id") == "run-fix" })
	}
	tab.visit("/?q=rounding+dependencies")
	tab.shows("No run matches")

	api := w.api()
	for i := range 55 {
		api.call(201, "POST /v1/runs", fmt.Sprintf(`{"prompt": "Ask %d"}`, i))
	}
	tab.visit("/")
	tab.shows("Waiting or stopped 57")
	testkit.Until(t, "all that wait are listed", func() bool { return strings.Count(tab.all(".urgent li", "id"), "run-") == 58 })
	testkit.Equal(t, "the first", tab.all(".urgent li:first-child", "id"), "run-oldest")
}

func TestLinkWorksOnceAndSignOutEndsASession(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, nil).pinned()
	link, tab := strings.TrimSpace(w.belay("ui")), w.newTab()
	for range 2 {
		tab.open(link)
		tab.shows("No runs yet")
	}
	cookie := tab.cookie()
	tab.click("#sign-out")
	tab.shows("Sign in")
	w.belay("server", "stop")
	w.belay("server", "start")
	tab.open(link)
	tab.shows("This link has been used")
	host := strings.TrimPrefix(w.server().PageURL, "http://")
	w.api().call(401, "GET /v1/runs", "", "Authorization", "", "Host", host, "Cookie", cookie)

	user := w.as("someone", "member")
	tab.open(w.server().URL + "/new")
	tab.keys("#token", user.token+"\r")
	tab.shows("someone, member", "What should the agent do?")
	w.api().call(200, "GET /v1/runs", "", "Authorization", "", "Host", host, "Cookie", tab.cookie())
	w.belay("user", "token", "someone")
	tab.visit("/")
	tab.shows("Sign in")
	tab.open(strings.TrimSpace(w.laptop(w.as("another", "viewer")).belay("ui")))
	tab.shows("another, viewer")
}
