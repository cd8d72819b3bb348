package web

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/testkit"
)

func TestDiffLinesKeepTheirNumbersAndText(t *testing.T) {
	var before strings.Builder
	for i := range 20 {
		fmt.Fprintf(&before, "var v%d = `a`\r\n", i+1)
	}
	after := "// new\n" + strings.Replace(before.String(), "v19 = `a`", "v19 = `<b>\u202e`", 1) + "end"
	var got []string
	for _, l := range diffLines("a.go", before.String(), after) {
		if l.Class != "" {
			var content strings.Builder
			for _, p := range l.Pieces {
				content.WriteString(p.Text)
			}
			got = append(got, fmt.Sprint(l.Number, " ", content.String()))
		}
	}
	testkit.Equal(t, "changed lines", got, []string{
		"1 +// new", "0 ⋯", "19 -" + text.Exact("var v19 = `a`\r"), "20 +" + text.Exact("var v19 = `<b>\u202e`\r"), "22 +end", "0 No newline at the end",
	})
}
