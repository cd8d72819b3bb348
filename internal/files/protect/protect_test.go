package protect_test

import (
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/protect"
	"github.com/belay/belay/internal/testkit"
)

func TestWhichFilesACommandRuns(t *testing.T) {
	for command, want := range map[string]string{
		"./check.sh":                                     "check.sh",
		"sh -e 'my check.sh' main.go":                    "my check.sh",
		"CI=1 timeout 60 env A=b scripts/test | tail":    "scripts/test",
		"cd web && node test.js; .venv/bin/python3 x.py": "web/test.js web/x.py",
		"uv run python -B check.py && . ./more":          "check.py more",
		"(cd web && ./a) && ./check.sh":                  "web/a check.sh",
		"bash -euo pipefail check.sh":                    "check.sh",
		`sh -ec 'cd x; ./a' && "$PWD/b"`:                 "x/a b",
		"python3 -m pytest tests/test_a.py":              "",
		"bash -n run.sh && shellcheck ./run.sh":          "",
		"grep -q fixed ./main.go && go run ./main.go":    "",
		"$(rm x) ./a (":                                  "",
	} {
		testkit.Equal(t, command, strings.Join(protect.Scripts(command), " "), want)
	}
}

func TestWhichChangesAreToTests(t *testing.T) {
	var changes []belay.FileChange
	for name := range strings.FieldsSeq("a_test.go tests/x.py src/test_a.py a.spec.ts src/FooTest.java pkg/testdata/in conftest.py contest.py latest.go attest/x") {
		changes = append(changes, belay.FileChange{Path: name, Kind: belay.Modified})
	}
	changes = append(changes, belay.FileChange{Path: "new_test.go", Kind: belay.Added}, belay.FileChange{Path: "old_test.go", Kind: belay.Deleted})
	testkit.Equal(t, "touched", protect.Files{}.Touched(changes), &belay.Touched{
		ChangedTests: strings.Fields("a_test.go tests/x.py src/test_a.py a.spec.ts src/FooTest.java pkg/testdata/in conftest.py"), DeletedTests: []string{"old_test.go"},
	})
}
