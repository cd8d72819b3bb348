package config_test

import (
	"testing"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/testkit"
)

func TestFindRepo(t *testing.T) {
	t.Setenv("CORP_TOKEN", "secret")
	c := config.Config{Forges: map[string]config.Forge{"corp": {Kind: "Gitea", URL: "https://corp.example/git/", TokenVariable: "CORP_TOKEN"}}}
	for address, want := range map[string]string{
		"https://github.com/a/b":                      "https://github.com/a/b ",
		"https://GitHub.com/a/b.js.git/":              "https://github.com/a/b.js ",
		"git@github.com:a/b.git":                      "https://github.com/a/b ",
		"ssh://git@corp.example:2222/a/b.git":         "https://corp.example/git/a/b ",
		"https://corp.example/git/a/b/issues/1#reply": "https://corp.example/git/a/b issues/1",
		"https://corp.example/a/b":                    "/ ",
		"https://github.com.example/a/b":              "/ ",
		"https://github.com/../b":                     "/ ",
		"/home/a/b":                                   "/ ",
	} {
		repo, rest, _ := c.FindRepo(address)
		testkit.Equal(t, address, repo.Address()+" "+rest, want)
	}
	testkit.Contains(t, c.GitEnv("https://corp.example/git/a/b")[2], "http.https://corp.example/git/.extraHeader")
	testkit.Equal(t, "variables for another host", c.GitEnv("https://other.example/git/a/b"), nil)
	testkit.Equal(t, "variables beside a login", c.GitEnv("https://me:mine@corp.example/git/a/b"), nil)
}
