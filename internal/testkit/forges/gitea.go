package forges

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

// A body is the JSON of a request or an answer.
type body map[string]any

// gitea is a repository at a real one.
type gitea struct {
	tb testing.TB
	// url is the server's, and path that of the repository in its API.
	url, path string
}

// StartGitea starts a server for the rest of a test.
func StartGitea(tb testing.TB) Maker {
	tb.Helper()
	server := gitea{tb: tb, url: "http://" + testkit.StartGitea(tb, Maintainer).Address}
	for _, name := range []string{Stranger, Bot, Belay} {
		call[body](server, Maintainer, "POST /admin/users", body{"username": name, "email": name + "@example.com", "password": testkit.GiteaPassword, "must_change_password": false})
	}
	token := call[struct{ SHA1 string }](server, Belay, "POST /users/"+Belay+"/tokens", body{"name": "belay", "scopes": []string{"write:repository", "write:issue"}})
	var made atomic.Int32
	return func(tb testing.TB, files testkit.Tree) Repo {
		tb.Helper()
		name := fmt.Sprint("project-", made.Add(1))
		g := gitea{tb, server.url, "/repos/" + Maintainer + "/" + name}
		call[body](g, Maintainer, "POST /user/repos", body{"name": name, "private": true, "default_branch": "main"})
		for account, permission := range map[string]string{Stranger: "read", Bot: "write", Belay: "admin"} {
			g.do(Maintainer, "PUT /collaborators/"+account, body{"permission": permission})
		}
		g.do(Maintainer, "POST /labels", body{"name": "belay", "color": "#000000"})
		remote := strings.Replace(g.url, "//", "//"+Maintainer+":"+testkit.GiteaPassword+"@", 1) + "/" + Maintainer + "/" + name
		r := Repo{Site: g, Kind: "gitea", URL: g.url, Token: token.SHA1, Name: Maintainer + "/" + name, tb: tb, remote: remote}.seed(files)
		testkit.Until(tb, "Gitea has taken the push", func() bool { return !call[struct{ Empty bool }](g, Maintainer, "GET "+g.path, nil).Empty })
		return r
	}
}

// try makes a request that is written like "GET /path", and returns the answer's status and content.
func (g gitea) try(by, request string, content body) (int, []byte) {
	g.tb.Helper()
	method, path, _ := strings.Cut(request, " ")
	encoded, err := json.Marshal(content)
	testkit.Check(g.tb, err)
	req, err := http.NewRequestWithContext(g.tb.Context(), method, g.url+"/api/v1"+path, bytes.NewReader(encoded))
	testkit.Check(g.tb, err)
	req.Header.Set("Content-Type", "application/json")
	req.SetBasicAuth(by, testkit.GiteaPassword)
	resp, err := http.DefaultClient.Do(req)
	testkit.Check(g.tb, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	testkit.Check(g.tb, err)
	return resp.StatusCode, answer
}

func call[T any](g gitea, by, request string, content body) (value T) {
	g.tb.Helper()
	status, answer := g.try(by, request, content)
	if status >= http.StatusMultipleChoices {
		g.tb.Fatalf("%s: %d: %s", request, status, answer)
	}
	if len(answer) > 0 {
		testkit.Check(g.tb, json.Unmarshal(answer, &value))
	}
	return value
}

// at puts the repository's path into a request.
func (g gitea) at(request string, args ...any) string {
	return strings.Replace(fmt.Sprintf(request, args...), " ", " "+g.path, 1)
}

func (g gitea) do(by, request string, content body) {
	g.tb.Helper()
	call[json.RawMessage](g, by, g.at("%s", request), content)
}

func (g gitea) OpenIssue(by, title, text string) int {
	return call[struct{ Number int }](g, by, g.at("POST /issues"), body{"title": title, "body": text}).Number
}

func (g gitea) EditIssue(number int, text string) {
	author := call[struct{ User struct{ Login string } }](g, Maintainer, g.at("GET /issues/%d", number), nil).User.Login
	g.do(author, fmt.Sprint("PATCH /issues/", number), body{"body": text})
}

func (g gitea) Label(by string, number int) {
	g.do(by, fmt.Sprintf("POST /issues/%d/labels", number), body{"labels": []string{"belay"}})
}

func (g gitea) Comment(by string, number int, text string) {
	g.do(by, fmt.Sprintf("POST /issues/%d/comments", number), body{"body": text})
}

func (g gitea) Review(by string, number int, text, path, onLine string) {
	g.do(by, fmt.Sprintf("POST /pulls/%d/reviews", number), body{"event": "REQUEST_CHANGES", "body": text, "comments": []body{{"path": path, "new_position": 1, "body": onLine}}})
}

func (g gitea) SetCheck(commit, name, state, log string) {
	g.do(Bot, "POST /statuses/"+commit, body{"context": name, "state": state, "description": log})
}

func (g gitea) Merge(number int) {
	g.do(Maintainer, fmt.Sprint("PATCH /pulls/", number), body{"title": "No longer a draft"})
	testkit.Until(g.tb, "Gitea can merge", func() bool {
		status, _ := g.try(Maintainer, g.at("POST /pulls/%d/merge", number), body{"Do": "merge"})
		return status == http.StatusOK
	})
}

func (g gitea) Close(number int) {
	g.do(Maintainer, fmt.Sprint("PATCH /issues/", number), body{"state": "closed"})
}

func (g gitea) AddWebhook(url, secret string) {
	g.do(Maintainer, "POST /hooks", body{
		"type": "gitea", "active": true, "events": []string{"issues", "issue_comment", "pull_request", "pull_request_review", "status"},
		"config": body{"url": url, "content_type": "json", "secret": secret},
	})
}

func (g gitea) Pulls() (pulls []Pull) {
	type pull struct {
		Pull
		Head, Base struct{ Ref string }
	}
	for _, p := range call[[]pull](g, Maintainer, g.at("GET /pulls?state=all&sort=oldest"), nil) {
		pulls = append(pulls, Pull{p.Number, strings.TrimPrefix(p.Title, "WIP: "), p.Body, p.Head.Ref, p.Base.Ref, p.Draft})
	}
	return pulls
}

func (g gitea) BelaysComments(number int) (texts []string) {
	type comment struct {
		Body string
		User struct{ Login string }
	}
	for _, c := range call[[]comment](g, Maintainer, g.at("GET /issues/%d/comments", number), nil) {
		if c.User.Login == Belay {
			texts = append(texts, c.Body)
		}
	}
	return texts
}

// A Provider is a Gitea as an OpenID provider. Its one account is the maintainer's.
type Provider struct{ Issuer string }

// StartProvider starts one for the rest of a test.
func StartProvider(tb testing.TB) Provider {
	tb.Helper()
	server := gitea{tb: tb, url: "http://" + testkit.StartGitea(tb, Maintainer).Address}
	return Provider{server.url}
}

// Register adds a client that has one address to come back to.
func (p Provider) Register(tb testing.TB, callback string) (id, secret string) {
	tb.Helper()
	client := call[struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}](gitea{tb: tb, url: p.Issuer}, Maintainer, "POST /user/applications/oauth2", body{"name": callback, "redirect_uris": []string{callback}, "confidential_client": true})
	return client.ID, client.Secret
}
