package forges

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// routes are by the method, and the path below the repository's as GitHub's description writes it.
func (a *API) routes() map[string]route {
	s := a.state
	return map[string]route{
		"GET /contents/{path}":                     s.getFile,
		"GET /collaborators/{username}/permission": getPermission,
		"GET /issues":                              s.listIssues,
		"GET /issues/{issue_number}":               s.onIssue(func(_ *request, i *issue) (int, any) { return http.StatusOK, s.showIssue(i) }),
		"GET /issues/{issue_number}/comments":      s.onIssue(func(r *request, i *issue) (int, any) { return http.StatusOK, page(r, i.comments, showComment) }),
		"GET /issues/{issue_number}/events":        s.onIssue(func(r *request, i *issue) (int, any) { return http.StatusOK, page(r, i.labels, showLabeling) }),
		"POST /issues/{issue_number}/comments":     s.onIssue(s.addComment),
		"GET /pulls":                               s.listPulls,
		"POST /pulls":                              s.openPull,
		"GET /pulls/{pull_number}":                 s.onIssue(func(_ *request, i *issue) (int, any) { return http.StatusOK, s.showPull(i) }),
		"GET /pulls/{pull_number}/reviews":         s.onIssue(func(r *request, i *issue) (int, any) { return http.StatusOK, page(r, i.reviews, showReview) }),
		"GET /pulls/{pull_number}/comments":        s.onIssue(func(r *request, i *issue) (int, any) { return http.StatusOK, page(r, i.reviews, showOnLine) }),
		"GET /commits/{ref}/status":                s.onChecks("statuses", showStatus),
		"GET /commits/{ref}/check-runs":            s.onChecks("check_runs", showCheckRun),
		"GET /actions/jobs/{job_id}/logs": func(r *request) (int, any) {
			r.header.Set("Location", a.logs+"/"+r.PathValue("job_id"))
			return http.StatusFound, nil
		},
	}
}

func (s *githubState) getFile(r *request) (int, any) {
	content := s.git("cat-file", "blob", "HEAD:"+r.PathValue("path"))
	if content == "" {
		return notFound()
	}
	return http.StatusOK, body{"type": "file", "encoding": "base64", "content": base64.StdEncoding.EncodeToString([]byte(content)) + "\n"}
}

func getPermission(r *request) (int, any) {
	permission, known := map[string]string{Maintainer: "write", Belay: "admin", Stranger: "read"}[r.PathValue("username")]
	if !known {
		return notFound()
	}
	return http.StatusOK, body{"permission": permission}
}

func (s *githubState) onIssue(do func(*request, *issue) (int, any)) route {
	return func(r *request) (int, any) {
		number, _ := strconv.Atoi(r.PathValue("issue_number") + r.PathValue("pull_number"))
		if number < 1 || number > len(s.issues) || r.PathValue("pull_number") != "" && s.issues[number-1].Branch == "" {
			return notFound()
		}
		return do(r, s.issues[number-1])
	}
}

// matching returns the issues and pull requests in the state that a request asks for, newest first.
func (s *githubState) matching(r *request, wanted func(*issue) bool) (found []*issue) {
	for _, i := range slices.Backward(s.issues) {
		if state := r.FormValue("state"); wanted(i) && (state == "all" || i.closed == (state == "closed")) {
			found = append(found, i)
		}
	}
	return found
}

func (s *githubState) listIssues(r *request) (int, any) {
	since, err := time.Parse(time.RFC3339, r.FormValue("since"))
	if err != nil && r.FormValue("since") != "" {
		return failure(http.StatusUnprocessableEntity, "Validation Failed")
	}
	return http.StatusOK, page(r, s.matching(r, func(i *issue) bool { return !i.updated.Before(since) }), s.showIssue)
}

func (s *githubState) listPulls(r *request) (int, any) {
	_, branch, filtered := strings.Cut(r.FormValue("head"), ":") // one with no owner is ignored
	return http.StatusOK, page(r, s.matching(r, func(i *issue) bool { return i.Branch != "" && (!filtered || i.Branch == branch) }), s.showPull)
}

func (s *githubState) addComment(r *request, i *issue) (int, any) {
	var sent struct{ Body string }
	if json.Unmarshal(r.content, &sent) != nil || sent.Body == "" || len([]rune(sent.Body)) > 65536 {
		return failure(http.StatusUnprocessableEntity, "Validation Failed")
	}
	i.comments, i.updated = append(i.comments, s.newPost(Belay, sent.Body)), time.Now()
	return http.StatusCreated, showComment(i.comments[len(i.comments)-1])
}

func (s *githubState) openPull(r *request) (int, any) {
	var sent struct {
		Pull
		Head string
	}
	err := json.Unmarshal(r.content, &sent)
	sent.Branch = sent.Head
	switch {
	case err != nil || sent.Title == "" || len([]rune(sent.Title)) > 256 || len([]rune(sent.Body)) > 65536:
		return failure(http.StatusUnprocessableEntity, "Validation Failed")
	case s.git("rev-list", "refs/heads/"+sent.Base+"..refs/heads/"+sent.Head) == "":
		return failure(http.StatusUnprocessableEntity, "No commits between "+sent.Base+" and "+sent.Head)
	case slices.ContainsFunc(s.issues, func(i *issue) bool { return i.Branch == sent.Head && !i.closed }):
		return failure(http.StatusUnprocessableEntity, "A pull request already exists")
	}
	return http.StatusCreated, s.showPull(s.addIssue(Belay, sent.Pull))
}

// onChecks lists the latest of each name.
func (s *githubState) onChecks(key string, show func(check) body) route {
	return func(r *request) (int, any) {
		commit := s.commitOf(r.PathValue("ref"))
		var latest []check
		for _, c := range slices.Backward(s.checks) {
			if c.commit == commit && strings.Contains(c.name, "/") == (key == "statuses") && !slices.ContainsFunc(latest, func(l check) bool { return l.name == c.name }) {
				latest = append(latest, c)
			}
		}
		if commit == "" {
			return notFound()
		}
		return http.StatusOK, body{"total_count": len(latest), key: page(r, latest, show)}
	}
}

func showTime(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Format(time.RFC3339))
}

func showUser(login string) body {
	if login == Bot {
		return body{"id": 2, "login": "ci[bot]", "type": "Bot"}
	}
	return body{"id": 1, "login": login, "type": "User"}
}

func showComment(p post) body {
	return body{"id": p.id, "user": showUser(p.by), "body": p.text, "created_at": showTime(p.at)}
}

func showLabeling(p post) body {
	return body{"id": p.id, "actor": showUser(p.by), "event": "labeled", "label": body{"name": p.text}, "created_at": showTime(p.at)}
}

func showReview(p post) body {
	return body{"id": p.id, "user": showUser(p.by), "body": p.text, "state": "CHANGES_REQUESTED", "submitted_at": showTime(p.at)}
}

func showOnLine(p post) body {
	return body{"id": p.id, "pull_request_review_id": p.id, "user": showUser(p.by), "body": p.onLine, "path": p.path, "line": 1, "position": 7}
}

func (i *issue) state() string { return map[bool]string{false: "open", true: "closed"}[i.closed] }

func (s *githubState) showIssue(i *issue) body {
	shown := showComment(i.post)
	shown["number"], shown["title"], shown["state"], shown["html_url"] = i.Number, i.Title, i.state(), fmt.Sprint(s.url, "/", githubRepo, "/issues/", i.Number)
	shown["comments"], shown["updated_at"], shown["labels"] = len(i.comments), showTime(i.updated), []body{{"name": "belay"}}[:min(1, len(i.labels))]
	if i.Branch != "" {
		shown["pull_request"] = body{"merged_at": showTime(i.merged)}
	}
	return shown
}

func (s *githubState) showPull(i *issue) body {
	side := func(branch string) body { return body{"ref": branch, "sha": s.commitOf(branch), "repo": body{"id": 1}} }
	return body{
		"number": i.Number, "html_url": fmt.Sprint(s.url, "/", githubRepo, "/pull/", i.Number), "state": i.state(), "draft": i.Draft,
		"merged_at": showTime(i.merged), "head": side(i.Branch), "base": side(i.Base),
	}
}

func showStatus(c check) body {
	return body{"context": c.name, "state": c.state, "description": c.text, "target_url": nil, "updated_at": showTime(c.at)}
}

func showCheckRun(c check) body {
	shown := body{"id": c.id, "name": c.name, "app": body{"slug": "github-actions"}, "output": body{"title": nil, "summary": nil, "text": nil}}
	shown["status"], shown["conclusion"], shown["completed_at"] = "completed", c.state, showTime(c.at)
	if c.state == "pending" {
		shown["status"], shown["conclusion"], shown["completed_at"] = "in_progress", nil, nil
	}
	return shown
}
