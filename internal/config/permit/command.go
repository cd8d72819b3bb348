package permit

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/text"
)

// wrappers run their arguments as a command, and shells read one from them.
var (
	wrappers = strings.Fields("builtin busybox command doas env exec find flock ionice nice nohup parallel setsid stdbuf sudo time timeout watch xargs")
	shells   = strings.Fields(". ash bash dash eval ksh sh source trap zsh")
)

// A word is one of a command's, as the shell reads it.
type word struct {
	text string
	// computed says that it has an expansion, and so may become any words.
	computed bool
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// programs returns each place in a command at which the name of a program may stand.
func programs(words []word) []int {
	places := []int{0}
	if !slices.Contains(wrappers, path.Base(words[0].text)) {
		return places
	}
	isFind := path.Base(words[0].text) == "find"
	for i := 1; i < len(words); i++ {
		if isFind && !strings.HasPrefix(words[i-1].text, "-exec") && !strings.HasPrefix(words[i-1].text, "-ok") {
			continue
		}
		places, isFind = append(places, i), false
	}
	return places
}

// forms returns what a command amounts to: itself without its directory, and without any of the options
// that come before a subcommand. Which of those take a value is unknown, so each may.
func forms(words []word) (all [][]word) {
	program := word{path.Base(words[0].text), words[0].computed}
	isOption := func(i int) bool { return i < len(words) && strings.HasPrefix(words[i].text, "-") }
	for i := 1; i <= min(len(words), maxWrapped); i++ {
		all = append(all, append([]word{program}, words[i:]...))
		if !isOption(i) && !isOption(i-1) {
			break
		}
	}
	return all
}

// matchCommand lets a final " *" stand for no arguments too.
func matchCommand(pattern, command string) bool {
	pattern = strings.Join(strings.Fields(pattern), " ")
	return text.Match(pattern, command) || text.Match(strings.TrimSuffix(pattern, " *"), command)
}

// mayMatch reports whether a command matches a pattern, or may once its computed words are known.
// Only the words before the pattern's first star count for that, or every variable would match.
func mayMatch(pattern string, words []word) bool {
	if matchCommand(pattern, join(words)) {
		return true
	}
	for i, wanted := range strings.Fields(pattern) {
		switch {
		case i == len(words) || wanted == "*":
			return false
		case words[i].computed:
			return true
		case !text.Match(wanted, words[i].text):
			return false
		}
	}
	return false
}

var (
	commandFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	stdinFlag   = regexp.MustCompile(`^-([a-z]*s[a-z]*)?$`)
	streamPath  = regexp.MustCompile(`^/(dev/(stdin|fd/)|proc/)`)
)

// A scriptSource says where a shell gets its commands.
type scriptSource int

const (
	fromFile scriptSource = iota // which is a program like any other
	fromWord
	fromInput
	fromAnywhere
)

// scriptOf says where a shell with some arguments gets its commands, and returns them if they are a word.
func scriptOf(shell string, args []word) (scriptSource, word) {
	if shell == "eval" || shell == "trap" {
		return fromWord, word{join(args), slices.ContainsFunc(args, func(w word) bool { return w.computed })}
	}
	source := fromFile
	for i, arg := range args {
		switch {
		case commandFlag.MatchString(arg.text):
			source = fromWord
		case arg.text == "--version" || arg.text == "--help":
			return fromFile, word{}
		case stdinFlag.MatchString(arg.text) && source != fromWord:
			return fromInput, word{}
		case strings.HasPrefix(arg.text, "-") || strings.HasPrefix(arg.text, "+") || i > 0 && takesValue(args[i-1].text):
		case source == fromFile && (streamPath.MatchString(arg.text) || strings.HasPrefix(arg.text, "<(")):
			return fromAnywhere, word{}
		default:
			return source, arg
		}
	}
	if source == fromWord { // as after xargs
		return fromAnywhere, word{}
	}
	return fromInput, word{}
}

// takesValue reports whether an option of a shell's does, as in -eo pipefail.
func takesValue(option string) bool {
	return option == "--rcfile" || !strings.HasPrefix(option, "--") && strings.HasSuffix(strings.ToLower(option), "o") && strings.ContainsAny(option[:1], "-+")
}
