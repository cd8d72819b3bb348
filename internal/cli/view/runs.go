package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"
	"github.com/dustin/go-humanize"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
)

// Runs shows two lines for each run, and one more where it has a reason.
func (s *Screen) Runs(runs []belay.Run) {
	rows := [][]span{cells(Bold, "ID", "STATUS", "TURNS", "COST", "ACTIVE", "TASK")}
	for _, r := range runs {
		rows = append(rows, []span{
			{Plain, r.ID},
			{styleOfRun(r.Status, r.Outcome), string(r.Status)},
			{Plain, strconv.Itoa(r.Turns)},
			{Plain, cost(r.Usage)},
			{Plain, humanize.Time(r.Updated)},
			{Plain, text.Line(r.Task, 80)},
		})
	}
	for i, row := range align(rows) {
		s.clipped(row...)
		if i > 0 {
			s.Printf(Dim, "  %s", strings.Join(run.Facts(runs[i-1]), " · "))
		}
		if i > 0 && runs[i-1].Reason != "" && runs[i-1].Status != belay.Cancelled {
			s.Printf(Dim, "  %s", runs[i-1].Reason)
		}
	}
}

func cost(u belay.Usage) string {
	if u.CostUSD == nil {
		return "-"
	}
	return fmt.Sprintf("$%.2f", *u.CostUSD)
}

// Run shows all that is known of a run, with a list of its named checkpoints.
func (s *Screen) Run(run belay.Run, checkpoints string) {
	var rows [][]span
	for _, field := range [][2]string{
		{"run", run.ID},
		{"status", string(run.Status) + reasonSuffix(run.Reason)},
		{"task", run.Task},
		{string(run.Relation) + " of", run.Parent},
		{"directory", run.Dir},
		{"agent", run.Agent},
		{"model", run.Model},
		{"profile", run.Profile},
		{"environment", run.Environment},
		{"machine", run.Machine},
		{"image", run.Image},
		{"allowed", allowed(run.Hosts)},
		{"reached", text.List(run.Hosts.Reached, maxHosts)},
		{"refused", text.List(run.Hosts.Refused, maxHosts)},
		{"widened", widened(run.Hosts)},
		{"worker", run.Worker},
		{"turns", strconv.Itoa(run.Turns)},
		{"checkpoints", checkpoints},
		{"verdict", verdict(run.Verdict)},
		{"look at", caveats(run.Verdict)},
		{"pull request", pullRequest(run.PullRequest)},
		{"applied", applied(run)},
		{"spent", run.Usage.String()},
		{"started", run.Created.Local().Format(time.DateTime)},
		{"last active", run.Updated.Local().Format(time.DateTime)},
		{"labels", strings.Join(hostenv.Of(run.Labels), " ")},
		{"metadata", strings.Join(hostenv.Of(run.Metadata), " ")},
		{"hint", run.Hint},
	} {
		if field[1] != "" {
			rows = append(rows, []span{{Dim, field[0]}, {Plain, field[1]}})
		}
	}
	rows[1][1].style = styleOfRun(run.Status, run.Outcome)
	s.table(rows)
	if len(run.Commits) > 0 {
		s.Printf(Dim, "commits")
	}
	for _, c := range run.Commits {
		s.line(span{Yellow, fmt.Sprintf("  %.10s  ", c.ID)}, span{Plain, c.Subject})
	}
	if run.Output != "" {
		s.Printf(Plain, "\n%s", strings.TrimSpace(run.Output))
	}
	for _, request := range run.Requests {
		s.line()
		s.Request(request)
	}
}

// maxCaveats is how many files of each kind are named below a verdict.
const maxCaveats = 20

func caveats(v *belay.Verdict) string {
	return strings.Join(run.Caveats(*cmp.Or(v, &belay.Verdict{}), maxCaveats), "; ")
}

func pullRequest(p *belay.PullRequest) string {
	if p == nil {
		return ""
	}
	return p.String()
}

// Verdict shows how a run's work did, and where it has gone, if there is anything to say.
func (s *Screen) Verdict(r belay.Run) {
	if r.Verdict != nil {
		s.Printf(Plain, "verdict: %s", r.Verdict)
	}
	if words := caveats(r.Verdict); words != "" {
		s.Printf(Yellow, "%s", words)
	}
	if r.PullRequest != nil {
		s.Printf(Plain, "pull request: %s", r.PullRequest)
	}
}

// maxHosts is how many of a run's hosts are shown in a list.
const maxHosts = 20

func allowed(h belay.Hosts) string {
	if h.Network {
		return text.List(append([]string{"every public address"}, h.Allowed...), maxHosts)
	}
	return text.List(h.Allowed, maxHosts)
}

func widened(h belay.Hosts) string {
	var grants []string
	for _, granted := range h.Granted {
		grants = append(grants, granted.String())
	}
	return strings.Join(grants, "; ")
}

// applied says where a run's changes went last, for each place.
func applied(run belay.Run) string {
	if len(run.Applied) == 0 && run.Status.Ended() && (run.Parent == "" || run.Relation == belay.Fork) {
		return "no"
	}
	var places []string
	seen := map[[2]string]bool{}
	for _, a := range slices.Backward(run.Applied) {
		if seen[[2]string{a.Dir, a.Branch}] {
			continue
		}
		seen[[2]string{a.Dir, a.Branch}] = true
		place := fmt.Sprintf("turn %d to %s", a.Turn, Path(a.Dir))
		if a.Branch != "" {
			place = fmt.Sprintf("turn %d to the branch %s", a.Turn, a.Branch)
		}
		if !a.Done {
			place += " (in part)"
		}
		places = append(places, place)
	}
	return strings.Join(places, ", ")
}

// Changes shows up to limit changed files with their counts of lines, and the total.
func (s *Screen) Changes(files []belay.FileChange, limit int) {
	var rows [][]span
	added, removed := 0, 0
	for i, f := range files {
		added, removed = added+f.Added, removed+f.Removed
		if i >= cmp.Or(limit, len(files)) {
			continue
		}
		row := []span{{Dim, "  " + string(f.Kind)}, {Plain, Path(f.Path)}, {Green, fmt.Sprint("+", f.Added)}, {Red, fmt.Sprint("-", f.Removed)}}
		if f.Binary {
			row = append(row[:2], span{Dim, "binary"})
		}
		if f.NewMode != "" {
			row = append(row, span{Yellow, "mode " + f.OldMode + " to " + f.NewMode})
		}
		rows = append(rows, row)
	}
	s.table(rows)
	if more := len(files) - len(rows); more > 0 {
		s.Printf(Dim, "  and %d more", more)
	}
	if len(files) == 0 {
		s.Printf(Plain, "no files changed")
	} else {
		s.Printf(Plain, "%s changed, +%d -%d", text.Count(len(files), "file"), added, removed)
	}
}

// Suggest shows pairs of a command and what it does.
func (s *Screen) Suggest(commands ...[2]string) {
	rows := make([][]span, len(commands))
	for i, c := range commands {
		rows[i] = []span{{Cyan, "  " + c[0]}, {Dim, c[1]}}
	}
	s.table(rows)
}

// Path returns a path on one line, quoted if it has anything odd in it.
func Path(path string) string {
	if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}

func cells(style Style, texts ...string) (row []span) {
	for _, cell := range texts {
		row = append(row, span{style, cell})
	}
	return row
}

// Table shows rows under their headings, or nothing if there are none.
func (s *Screen) Table(headings []string, rows [][]string) {
	all := [][]span{cells(Bold, headings...)}
	for _, row := range rows {
		all = append(all, cells(Plain, row...))
	}
	if len(rows) > 0 {
		s.table(all)
	}
}

func (s *Screen) table(rows [][]span) {
	for _, row := range align(rows) {
		s.line(row...)
	}
}

// align pads every cell but the last of each row, so that the columns line up.
func align(rows [][]span) [][]span {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], displaywidth.String(cell.text))
		}
	}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			row[i].text += strings.Repeat(" ", widths[i]-displaywidth.String(cell.text)+2)
		}
	}
	return rows
}

// Request shows all of what a person is asked, since they must not approve
// what they have not seen.
func (s *Screen) Request(r belay.InputRequested) {
	indented := func(words string) string { return strings.ReplaceAll(strings.TrimSpace(words), "\n", "\n    ") }
	switch r.Kind {
	case belay.Approval:
		s.Printf(Bold+";"+Yellow, "? may it call %s with:", r.Call.Name)
		var arguments map[string]json.RawMessage
		_ = json.Unmarshal(r.Call.Arguments, &arguments) // they fit their tool
		for _, name := range slices.Sorted(maps.Keys(arguments)) {
			value := string(arguments[name])
			_ = json.Unmarshal(arguments[name], &value) // anything but a string stays JSON
			s.line(span{Dim, "  " + Path(name) + ": "}, span{Plain, indented(text.Exact(value))})
		}
	case belay.Plan:
		summary := r.Text
		if len(r.Steps) > 0 && summary == r.Steps[0] {
			summary = ""
		}
		s.Printf(Bold+";"+Yellow, "? its plan%s", reasonSuffix(indented(summary)))
	default:
		s.Printf(Bold+";"+Yellow, "? %s", indented(r.Text))
	}
	for i, item := range slices.Concat(r.Options, r.Steps) {
		s.Printf(Plain, "  %d. %s", i+1, indented(item))
	}
}
