package protect

import (
	"path"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var (
	// wrapper matches the words that may come before the program which does the work.
	wrapper     = regexp.MustCompile(`^(env|exec|time|timeout|nice|xvfb-run|uv|poetry|bundle|npx|run|-.*|\d+[smh]?|\w+=.*)$`)
	interpreter = regexp.MustCompile(`^((ba|da|z|k)?sh|source|\.|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|lua|Rscript|bats)$`)
	// notRunning matches the options with which an interpreter runs no file that follows.
	notRunning = regexp.MustCompile(`^(-[mnc]|--check)$`)
	// shellCommand and shellOption match the options of a shell that a command line, or the name of a setting, follows.
	shellCommand = regexp.MustCompile(`^-[a-z]*c$`)
	shellOption  = regexp.MustCompile(`^-[a-z]*[oO]$`)
)

// Scripts returns the files that a command line runs as programs, from where it starts. A file
// that it only reads, compiles or tests is most likely the work, and is not among them.
func Scripts(command string) []string { return scriptsOf(command, ".") }

func scriptsOf(command, dir string) []string {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return nil
	}
	return scriptsIn(parsed, dir)
}

func scriptsIn(root syntax.Node, dir string) (names []string) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Subshell: // whose cd ends with it
			if node != root {
				names = append(names, scriptsIn(node, dir)...)
				return false
			}
		case *syntax.CallExpr:
			words, _ := expand.Fields(&expand.Config{Env: expand.ListEnviron("PWD=.")}, node.Args...) // it fails for what only a shell can know
			switch name, isCommand := scriptIn(words); {
			case len(words) == 2 && words[0] == "cd":
				dir = join(dir, words[1])
			case isCommand:
				names = append(names, scriptsOf(name, dir)...)
			case name != "":
				names = append(names, join(dir, name))
			}
		}
		return true
	})
	return names
}

func join(dir, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(dir, name)
}

// scriptIn returns the file that one command runs, or the command line that it gives to a shell, or "".
func scriptIn(words []string) (name string, isCommand bool) {
	var runner string
	for i, word := range words {
		switch isShell := strings.HasSuffix(runner, "sh"); {
		case isShell && shellCommand.MatchString(word) && i+1 < len(words):
			return words[i+1], true
		case isShell && shellOption.MatchString(words[i-1]):
		case runner != "" && notRunning.MatchString(word):
			return "", false
		case wrapper.MatchString(word):
		case runner == "" && interpreter.MatchString(path.Base(word)):
			runner = word
		case runner != "" || strings.Contains(word, "/"):
			return word, false
		default:
			return "", false
		}
	}
	return "", false
}
