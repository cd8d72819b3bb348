package forge

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	mdtext "github.com/yuin/goldmark/text"

	"github.com/belay/belay/internal/base/text"
)

// maxText is how much of one text is passed on, in either direction.
const maxText = 32 << 10

// Quote returns Markdown from a forge for a model: without what a person would not have seen, and
// marked on each line, so that nothing in it can pass for the end of the quote.
func Quote(untrusted string) string { return markLines(withoutUnseen(printable(untrusted))) }

// QuoteLog is [Quote] for text that is not Markdown.
func QuoteLog(untrusted string) string { return markLines(printable(untrusted)) }

func markLines(s string) string {
	return "> " + strings.ReplaceAll(text.Clip(strings.TrimSpace(s), maxText), "\n", "\n> ")
}

func printable(s string) string {
	return text.Plain(strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cf, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n")))
}

// unusedLink matches the definition of a link that people write as a comment.
var unusedLink = regexp.MustCompile(`(?m)^ {0,3}\[[^\]\n]+\]: *(#|<>).*$`)

// withoutUnseen drops the comments, in which a writer could hide words from a reader. One in code is shown, and stays.
func withoutUnseen(markdown string) string {
	markdown = markdown[:min(len(markdown), 4*maxText)]
	var kept strings.Builder
	done := 0
	_ = ast.Walk(goldmark.DefaultParser().Parse(mdtext.NewReader([]byte(markdown))), func(n ast.Node, _ bool) (ast.WalkStatus, error) {
		html := mdtext.NewSegments()
		switch n := n.(type) {
		case *ast.RawHTML:
			html = n.Segments
		case *ast.HTMLBlock:
			html.AppendAll(n.Lines().Sliced(0, n.Lines().Len()))
			html.Append(n.ClosureLine)
		}
		for _, part := range html.Sliced(0, html.Len()) {
			for done < part.Stop {
				from := max(done, part.Start)
				at := strings.Index(markdown[from:part.Stop], "<!--")
				if at < 0 {
					break
				}
				kept.WriteString(markdown[done : from+at])
				_, rest, _ := strings.Cut(markdown[from+at:], "-->")
				done = len(markdown) - len(rest)
			}
		}
		return ast.WalkContinue, nil
	})
	return unusedLink.ReplaceAllString(kept.String()+markdown[done:], "")
}

var backticks = regexp.MustCompile("`+")

// Verbatim returns Markdown that shows a model's text as it is. So it mentions nobody, closes no issue and loads no image.
func Verbatim(untrusted string) string {
	fence := "```"
	for _, found := range backticks.FindAllString(untrusted, -1) {
		if len(found) >= len(fence) {
			fence = found + "`"
		}
	}
	return fence + "text\n" + wrap(text.Clip(strings.TrimSpace(untrusted), maxText)) + "\n" + fence
}

// longLine matches as many words of a longer line as a page shows without scrolling.
var longLine = regexp.MustCompile(`(.{60,100}?) `)

func wrap(s string) string { return longLine.ReplaceAllString(s, "$1\n") }

// reference matches what would mention an account or refer to an issue.
var reference = regexp.MustCompile(`(?i)([@#]|/issues/|\bGH-)(\w)`)

// Inert returns one line of a model's for a title or a commit, in which nothing mentions anybody or closes an issue.
func Inert(untrusted string) string {
	return reference.ReplaceAllString(text.Line(untrusted, 72), "$1\u200b$2")
}

// Sign ends a comment with a mark that no page shows, by which Belay knows that it has made it.
func Sign(body, key string) string { return body + "\n\n" + signature(key) }

func signature(key string) string { return "<!-- belay " + key + " -->" }

// IsSigned reports whether a post has the mark with a key.
func (p Post) IsSigned(key string) bool {
	return strings.HasSuffix(strings.TrimSpace(p.Text), signature(key))
}

var anySignature = regexp.MustCompile(`<!-- belay \S+ -->\s*$`)

// IsBelays reports whether a post has any such mark. Belay may have the account of the very person who reviews.
func (p Post) IsBelays() bool { return anySignature.MatchString(p.Text) }
