package permit

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Beyond these a command line is not read, and is taken to be anything.
const (
	maxDepth   = 8
	maxWrapped = 64
	maxOpened  = 2000 // brackets and the like, which bounds the parser's recursion
)

// A scriptJudge judges each part of a command line, and keeps the strictest verdict.
type scriptJudge struct {
	Policy
	at      Place
	verdict Verdict
}

func (p Policy) judgeScript(script string, at Place) Verdict {
	j := &scriptJudge{Policy: p, at: at}
	j.script(script, 0)
	return j.verdict
}

func (j *scriptJudge) add(matches func(rule) bool) {
	j.verdict = j.verdict.Stricter(j.decide("bash", matches))
}

// uncovered is a part that no pattern allows, and unknown one that any may forbid.
func (j *scriptJudge) uncovered() { j.add(func(rule) bool { return false }) }

func (j *scriptJudge) unknown() {
	j.add(func(candidate rule) bool { return candidate.Decision != Allow })
}

func (j *scriptJudge) script(script string, depth int) {
	if depth > maxDepth || strings.Count(script, "(")+strings.Count(script, "{") > maxOpened {
		j.unknown()
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		j.unknown()
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			if call, ok := node.Cmd.(*syntax.CallExpr); ok {
				j.command(call, node.Redirs, depth)
			}
		case *syntax.Redirect:
			j.redirect(node)
		case *syntax.ParamExp:
			if !plainParameter.MatchString(source(node)) {
				j.uncovered() // it may assign, or evaluate what it holds
			}
		case nil, *syntax.File, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.IfClause,
			*syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted, *syntax.CmdSubst, *syntax.Assign:
		default:
			j.uncovered() // loops, functions and arithmetic can change what a later word means
		}
		return true
	})
}

var plainParameter = regexp.MustCompile(`^\$(\w+|\?|\{\w+\})$`)

func (j *scriptJudge) command(call *syntax.CallExpr, redirects []*syntax.Redirect, depth int) {
	var assigned, words []word
	for _, assign := range call.Assigns {
		assigned = append(assigned, word{text: source(assign)})
	}
	for i, arg := range call.Args {
		w, plain := read(arg)
		words = append(words, w)
		j.verdict = j.verdict.Stricter(j.askedByName(w.text, j.at))
		if i == 0 && !plain || strings.HasPrefix(w.text, "alias.") && strings.Contains(w.text, "=") { // as in git -c alias.p=push p
			j.unknown()
		}
	}

	// To be allowed, a command must match as it is written. To be stopped, it is enough
	// that it may match behind variables, a directory, a wrapper or options.
	written := join(slices.Concat(assigned, words))
	possible := j.possibleForms(words, redirects, depth)
	j.add(func(candidate rule) bool {
		return matchCommand(candidate.pattern, written) ||
			candidate.Decision != Allow && slices.ContainsFunc(possible, func(form []word) bool { return mayMatch(candidate.pattern, form) })
	})
}

// possibleForms returns each command that some words may run, and judges the scripts that they give a shell.
func (j *scriptJudge) possibleForms(words []word, redirects []*syntax.Redirect, depth int) (all [][]word) {
	if len(words) == 0 {
		return nil
	}
	places := programs(words)
	if len(places) > maxWrapped {
		j.unknown()
		return nil
	}
	if name := path.Base(words[0].text); name == "xargs" || name == "parallel" {
		words = append(words, word{computed: true}) // what they read
	}
	for _, i := range places {
		// After a wrapper's program, a computed word is only an argument.
		if !words[i].computed || !slices.ContainsFunc(words[min(i, 1):i], namesProgram) {
			all = append(all, forms(words[i:])...)
		}
		if program := path.Base(words[i].text); slices.Contains(shells, program) && (i == 0 || program != ".") {
			j.nested(program, words[i+1:], redirects, depth)
		}
	}
	return all
}

// namesProgram tells a program from an option, a number or an assignment that a wrapper takes.
func namesProgram(w word) bool { return programName.MatchString(w.text) }

var programName = regexp.MustCompile(`^[A-Za-z./][\w./-]*$`)

// nested judges the commands that a shell is given.
func (j *scriptJudge) nested(shell string, args []word, redirects []*syntax.Redirect, depth int) {
	from, script := scriptOf(shell, args)
	if from == fromInput {
		from, script = inputOf(redirects)
	}
	switch {
	case from == fromAnywhere || from == fromWord && script.computed:
		j.unknown()
	case from == fromWord:
		j.script(script.text, depth+1)
	}
}

// inputOf returns a command's standard input, if that is spelled out.
func inputOf(redirects []*syntax.Redirect) (from scriptSource, input word) {
	from = fromAnywhere
	for _, redirect := range redirects {
		switch op := redirect.Op; {
		case redirect.N != nil && redirect.N.Value != "0":
		case op == syntax.WordHdoc:
			input, _ = read(redirect.Word)
			from = fromWord
		case (op == syntax.Hdoc || op == syntax.DashHdoc) && redirect.Hdoc != nil:
			from, input = fromWord, word{redirect.Hdoc.Lit(), redirect.Hdoc.Lit() == ""}
		case op == syntax.RdrIn, op == syntax.DplIn, op == syntax.RdrInOut:
			from = fromAnywhere
		}
	}
	return from, input
}

// redirect judges one that touches a file as the file tools would be judged. No
// pattern of commands allows one that writes.
func (j *scriptJudge) redirect(redirect *syntax.Redirect) {
	named, _ := read(redirect.Word)
	target := named.text
	switch op := redirect.Op; {
	case redirect.N != nil && strings.HasPrefix(redirect.N.Value, "{"):
		j.uncovered() // it assigns
	case op == syntax.Hdoc, op == syntax.DashHdoc, op == syntax.WordHdoc, target == "/dev/null":
	case (op == syntax.DplIn || op == syntax.DplOut) && strings.Trim(target, "0123456789-") == "":
	case op == syntax.RdrIn:
		j.verdict = j.verdict.Stricter(j.judgePath("read", target, j.at))
	default:
		j.uncovered()
		j.verdict = j.verdict.Stricter(j.judgePath("write", target, j.at))
	}
}

var escape = regexp.MustCompile(`\\(.)`)

// read returns a word as the shell reads it, with expansions as they are written. Plain
// says that it has none, and is no pattern of file names either.
func read(written *syntax.Word) (w word, plain bool) {
	plain = true
	for _, part := range written.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w.text += escape.ReplaceAllString(part.Value, "$1")
			w.computed = w.computed || braces.MatchString(part.Value)
			plain = plain && (part.Value == "[" || !strings.ContainsAny(part.Value, "*?[{"))
		case *syntax.SglQuoted:
			w.text, w.computed = w.text+part.Value, w.computed || part.Dollar
		case *syntax.DblQuoted:
			inner, _ := read(&syntax.Word{Parts: part.Parts})
			w.text, w.computed = w.text+inner.text, w.computed || inner.computed
		default:
			w.text, w.computed = w.text+source(part), true
		}
	}
	return w, plain && !w.computed
}

var braces = regexp.MustCompile(`\{\S*(,|\.\.)\S*\}`)

func source(node syntax.Node) string {
	var b strings.Builder
	_ = syntax.NewPrinter().Print(&b, node) // it knows every node that the parser makes
	return b.String()
}
