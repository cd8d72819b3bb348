package web

import (
	"fmt"
	"html/template"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/util"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/source"
)

// maxShown bounds each text on the page. The log has the rest.
const maxShown = 32 << 10

// plain returns text with no escape codes, and of a length that a page can bear.
func plain(s string) string {
	if len(s) > maxShown {
		s = s[:maxShown] + "\n… and " + humanize.IBytes(uint64(len(s)-maxShown)) + " more, which `belay logs --json` has"
	}
	return text.Plain(s)
}

var markdownRenderer = goldmark.New(
	goldmark.WithExtensions(extension.Strikethrough, extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
	goldmark.WithRendererOptions(renderer.WithNodeRenderers(util.Prioritized(escapingRenderer{}, 0))),
)

// markdown renders a model's words. Goldmark leaves out links that would run code.
func markdown(s string) (template.HTML, error) {
	var rendered strings.Builder
	err := markdownRenderer.Convert([]byte(plain(s)), &rendered)
	return template.HTML(rendered.String()), err
}

// escapingRenderer renders HTML as the text that it is, and an image as its address, so that
// nothing which a model writes is run or loaded.
type escapingRenderer struct{}

func (escapingRenderer) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	show := func(kind ast.NodeKind, element string, words func(ast.Node, []byte) []byte) {
		r.Register(kind, func(w util.BufWriter, source []byte, n ast.Node, entering bool) (_ ast.WalkStatus, err error) {
			if entering {
				_, err = fmt.Fprintf(w, "<%s>%s</%[1]s>", element, util.EscapeHTML(words(n, source)))
			}
			return ast.WalkSkipChildren, err
		})
	}
	show(ast.KindRawHTML, "span", func(n ast.Node, source []byte) []byte { return n.(*ast.RawHTML).Segments.Value(source) })
	show(ast.KindImage, "code", func(n ast.Node, _ []byte) []byte { return fmt.Appendf(nil, "image: %s", n.(*ast.Image).Destination) })
	show(ast.KindHTMLBlock, "pre", func(n ast.Node, source []byte) []byte {
		block := n.(*ast.HTMLBlock)
		if block.HasClosure() {
			return slices.Concat(block.Lines().Value(source), block.ClosureLine.Value(source))
		}
		return block.Lines().Value(source)
	})
}

func cost(u belay.Usage) string {
	if u.CostUSD == nil {
		return tokens(u.InputTokens + u.OutputTokens)
	}
	return dollars(*u.CostUSD)
}

func dollars(amount float64) string {
	if amount > 0 && amount < 0.01 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

func isUpload(dir string) bool { return strings.HasPrefix(dir, source.UploadPrefix) }

// sourceName returns the short name of where a run's files came from.
func sourceName(dir string) string {
	if isUpload(dir) && !strings.Contains(dir, "/") {
		return "uploaded files"
	}
	return text.Plain(strings.TrimSuffix(path.Base(dir), ".git"))
}

func tokens(n int64) string {
	value, unit := humanize.ComputeSI(float64(n))
	return humanize.FtoaWithDigits(value, 1) + unit + " tokens"
}
