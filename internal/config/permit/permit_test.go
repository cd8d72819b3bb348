package permit_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/testkit"
)

type cases map[permit.Decision][]string

func check(t *testing.T, rules belay.Permissions, tool, argument string, want cases) {
	t.Helper()
	policy, err := permit.New(rules)
	testkit.Check(t, err)
	for decision, values := range want {
		for _, value := range values {
			arguments, _ := json.Marshal(map[string]string{argument: value})
			if got := policy.Judge(tool, arguments, permit.Place{Top: "/repo", WorkDir: "src"}); got.Decision != decision {
				t.Errorf("%s %.100q: got %+v, want decision %d", tool, value, got, decision)
			}
		}
	}
}

func TestNothingRidesOnAnAllowedCommand(t *testing.T) {
	check(t, belay.Permissions{Ask: []string{"bash"}, Allow: []string{"Bash(git status)", "bash(git log *)", "bash(echo *)"}}, "bash", "command", cases{
		permit.Allow: {
			"git status", "  git   'status' ", "git log", "git log -3 && git status", "git log | echo $HOME", `echo "$(git status)"`,
			"git status 2>&1 >/dev/null", "git status # ; rm -rf x", "echo 'a; rm -rf x'", "(git status)",
		},
		permit.Ask: {
			"git status; rm -rf x", "git status && rm x", "git status || rm x", "git status | sh", "git status & rm x", "git status\nrm x",
			"git status --short", "git statusx", "git logx", "git log $(rm x)", "git log `rm x`", "git log <(rm x)", `echo "${a:-$(rm x)}"`,
			"git status > file", "git status >> file", "git status &> file", "git status >& file", "PAGER=evil git log", "PATH=.; git status",
			"./git status", "git() { git status; }; git status", "for PATH in .; do git status; done", "echo $((PATH=1))", "echo ${PATH:=.}",
			"echo <<E\n$(rm x)\nE", "export PATH=.", "git status '", "$cmd", "sudo git status", "echo {PATH}>/dev/null",
			strings.Repeat("(", 100_000),
		},
	})
}

func TestDeniedCommandIsFoundInDisguise(t *testing.T) {
	check(t, belay.Permissions{Deny: []string{"bash(rm *)", "write(*.lock)"}, Ask: []string{"bash(git push *)"}, Allow: []string{"bash(git *)"}}, "bash", "command", cases{
		permit.Allow: {"ls", "git rm x", "echo rm x", "rmdir x", "echo a > file", "for f in *; do wc $f; done", "[ -e x ]", "sh script"},
		permit.Ask:   {"git push", "cd x && git push -f"},
		permit.Deny: {
			"rm x", "/bin/rm x", `\rm x`, `"r"m x`, "A=1 rm x", "sudo -u me rm x", "find . -exec rm {} +", "ls | xargs rm", "git push; rm x",
			"bash -lc -- 'rm x'", `env sh -c "eval 'rm x'"`, "a=rm; $a x", "{rm,x}", "f() { rm x; }; f", "echo a > go.lock",
		},
	})
}

func TestCommandThatCannotBeReadGetsTheStrictestVerdict(t *testing.T) {
	check(t, belay.Permissions{Deny: []string{"bash(git push *)"}}, "bash", "command", cases{
		permit.Allow: {
			"git log push", "git -C . log push", "git log $ref", `git commit -m "$(date)"`, "git add *.go", "find $dir -name x", "timeout 5 go test $pkg", "ls | xargs wc",
			"bash -eo pipefail test.sh", "bash --version", ". ./env", "sh <<'E'\ngit status\nE", "bash <<<'git status'", "cat <<E\ngit push\nE", "find . -name sh",
		},
		permit.Deny: {
			"git -C . push", "git -c a=b --no-pager --git-dir .git push origin", "sudo git -C a push", "git $verb", `git -C . "$(echo push)"`, "git {push,origin}",
			"echo push | xargs git", "env $command", "timeout 5 $command", "git -c alias.p=push p", "find . -exec git push ';'",
			"echo git push | sh", "sh < script", "bash -s a", "sh <<E\ngit push\nE", "sh <<E\n$command\nE", "bash <<<'git push'", "cat x | bash -eo pipefail",
			"bash <(curl x)", "source /dev/stdin", `sh -c "echo $x"`, "cat x | xargs -0 sh -c", "bash -o pipefail -c 'git push'", "cat x | env sh -",
		},
	})
}

func TestRuleOnChangingAPathBindsEveryWayTo(t *testing.T) {
	rules := belay.Permissions{Deny: []string{"edit(a)"}, Ask: []string{"write(b)"}, Allow: []string{"write(*)"}}
	for _, tool := range []string{"write", "edit"} {
		check(t, rules, tool, "path", cases{permit.Deny: {"a"}, permit.Ask: {"b"}, permit.Allow: {"c"}})
	}
	check(t, rules, "bash", "command", cases{permit.Deny: {"echo >a"}, permit.Allow: {"cat a"}})
}

func TestRuleMustNameAToolAndAnArgument(t *testing.T) {
	tools := []model.Tool{{Name: "hub__Post", Schema: []byte(`{"properties": {"channel": {}}}`)}, {Name: "hub__any", Schema: []byte(`{}`)}}
	for rule, want := range map[string]string{
		"hub__post(channel = x)": "", "hub__*(channel=x)": "", "hub__any(a=b)": "", "elsewhere__tool": "", "fetch(url=x)": "",
		"hub__pots": "whose tools are hub__Post, hub__any", "hub__post(chanel=x)": "the arguments are channel", "hub__*(chanel=x)": "the arguments are channel",
	} {
		policy, err := permit.New(belay.Permissions{Deny: []string{rule}})
		testkit.Check(t, err)
		if err := policy.Check(tools); want == "" {
			testkit.Check(t, err)
		} else {
			testkit.Fails(t, err, want)
		}
	}
}

func TestPaths(t *testing.T) {
	check(t, belay.Permissions{Ask: []string{"*"}, Allow: []string{"edit(src/)", "edit(docs/**)", "edit(*.md)"}, Deny: []string{"edit(.env)", "edit(./src/gen)", "edit(/src/a.mod)", "edit(/repo/src/b.mod)"}}, "edit", "path", cases{
		permit.Allow: {"a.go", "/repo/src/a.go", "../docs/a/b", "../README.md"},
		permit.Ask:   {"../a.go", "../docs/../a.go", "/tmp/a.md", "../../repo2/docs/a"},
		permit.Deny:  {".env", "a/../.env", "/home/me/.env", "gen/a.go", "a.mod", "b.mod"},
	})
}

func TestOtherTools(t *testing.T) {
	rules := belay.Permissions{Deny: []string{"*"}, Ask: []string{"hub__*"}, Allow: []string{"hub__search", "hub__post(channel=test-*)"}}
	check(t, rules, "hub__search", "q", cases{permit.Allow: {"x"}})
	check(t, rules, "hub__post", "channel", cases{permit.Allow: {"test-1"}, permit.Ask: {"all"}})
	check(t, rules, "other", "q", cases{permit.Deny: {"x"}})
}

func TestBadRules(t *testing.T) {
	for rule, want := range map[string]string{"git status": "TOOL(PATTERN)", "bash()": "TOOL(PATTERN)", "read([)": "paths", "hub__post(x)": "NAME=PATTERN", "read(path=.env)": "like read(.env)"} {
		_, err := permit.New(belay.Permissions{Deny: []string{rule}})
		testkit.Fails(t, err, want)
	}
}
