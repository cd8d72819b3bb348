package yamlfile

import (
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/belay/belay/internal/base/text"
)

// A Command is a line for sh. A file may also write it as a list of words, in which only Belay's own variables are expanded.
type Command string

var ownVariable = regexp.MustCompile(`\$BELAY_[A-Z]+|\$\{BELAY_[A-Z]+\}`)

// joinWords replaces a list with its [Command].
func joinWords(place *ast.Node, list *ast.SequenceNode, key string) error {
	words, err := decode[[]string](list, key)
	for i, word := range words {
		words[i] = ownVariable.ReplaceAllString(text.ShellWord(word), `'"$0"'`)
	}
	line := strings.Join(words, " ")
	*place = &ast.StringNode{BaseNode: &ast.BaseNode{}, Token: token.String(line, "", list.GetToken().Position), Value: line}
	return err
}
