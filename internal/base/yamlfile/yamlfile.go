// Package yamlfile reads the YAML files that people write, and says where they
// went wrong. Keys are the json tags of the type that is read.
package yamlfile

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// The limits of a file.
const (
	maxSize   = 1 << 20
	maxOpened = 10_000 // brackets, which bounds the nesting
)

// Source returns the text of the file at path.
func Source(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", belay.Invalid("%w", err)
	}
	defer f.Close()
	source, err := text.Read(f, maxSize)
	if err != nil {
		return "", belay.Invalid("read %s: %w", path, err)
	}
	return source, nil
}

// Decode returns the one document in source, and refuses keys that T lacks.
func Decode[T any](name, source string) (value T, _ error) {
	body, err := parse(source)
	if err == nil {
		value, err = decode[T](body, "")
	}
	return value, locate(name, source, err)
}

// DecodeMixed is [Decode] for a file whose list of texts under a key may have mappings too.
// It returns those apart, and gives T the text of each.
func DecodeMixed[T, Item any](name, source, key string, textOf func(Item) string) (value T, items []Item, _ error) {
	body, err := parse(source)
	nodes := listUnder(body, key)
	for i, node := range nodes {
		if err == nil && node.Type() == ast.MappingType {
			var item Item
			item, err = decode[Item](node, "each item of "+key)
			items, nodes[i] = append(items, item), &ast.StringNode{BaseNode: &ast.BaseNode{}, Token: token.String(textOf(item), "", node.GetToken().Position), Value: textOf(item)}
		}
	}
	if err == nil {
		value, err = decode[T](body, "")
	}
	return value, items, locate(name, source, err)
}

func listUnder(body ast.Node, key string) []ast.Node {
	if mapping, ok := body.(*ast.MappingNode); ok {
		for _, pair := range mapping.Values {
			if list, ok := pair.Value.(*ast.SequenceNode); ok && pair.Key.GetToken().Value == key {
				return list.Values
			}
		}
	}
	return nil
}

func decode[T any](node ast.Node, key string) (value T, _ error) {
	if node == nil {
		return value, nil
	}
	if err := check(&node, reflect.TypeFor[T](), key); err != nil {
		return value, err
	}
	err := yaml.NodeToValue(node, &value, yaml.Strict(), yaml.UseJSONUnmarshaler())
	return value, err
}

// locate adds a file's name to an error, and the line if that is known.
func locate(name, source string, err error) error {
	if located, ok := errors.AsType[yaml.Error](err); ok {
		at, message := located.GetToken().Position, located.GetMessage()
		if lines := strings.Split(source, "\n"); at.Line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[max(at.Line, 1)-1], " "), "\t") {
			message = "the line is indented with a tab, and YAML takes only spaces"
		}
		return belay.Invalid("%s:%d: %s", name, at.Line, message)
	}
	if err != nil {
		return belay.Invalid("%s: %s", name, strings.TrimSpace(err.Error()))
	}
	return nil
}

// parse returns nil for a file with nothing in it.
func parse(source string) (ast.Node, error) {
	if strings.Count(source, "[")+strings.Count(source, "{") > maxOpened {
		return nil, errors.New("it has more than 10,000 brackets")
	}
	file, err := parser.Parse(joinColons(lexer.Tokenize(source)), 0)
	if err != nil {
		return nil, err
	}
	docs := slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool { return doc.Body == nil || doc.Body.Type() == ast.DirectiveType })
	switch len(docs) {
	case 0:
		return nil, nil
	case 1:
		// Aliases within anchors would let a small file stand for a vast one.
		for _, anchor := range ast.Filter(ast.AnchorType, docs[0].Body) {
			if aliases := ast.Filter(ast.AliasType, anchor); len(aliases) > 0 {
				return nil, at(aliases[0], "an anchored value cannot hold an alias")
			}
		}
		return docs[0].Body, nil
	}
	return nil, at(docs[1].Body, "a second document begins here, and the file must have one")
}

// joinColons mends the lexer, which takes db:5432 for a key and its value where that is an item of a list within braces.
func joinColons(tokens token.Tokens) (joined token.Tokens) {
	open := []token.Type{token.UnknownType} // brackets
	for i := 0; i < len(tokens); i++ {
		word := tokens[i]
		switch word.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, word.Type)
		case token.SequenceEndType, token.MappingEndType:
			open = open[:max(len(open)-1, 1)]
		default:
		}
		inList := open[len(open)-1] == token.SequenceStartType
		for inList && i+2 < len(tokens) && plain(word) && tokens[i+1].Type == token.MappingValueType && plain(tokens[i+2]) && strings.HasPrefix(tokens[i+2].Origin, tokens[i+2].Value) {
			word = token.String(word.Value+":"+tokens[i+2].Value, word.Origin+":"+tokens[i+2].Origin, word.Position)
			i += 2
		}
		joined.Add(word)
	}
	return joined
}

func plain(t *token.Token) bool { return t.Indicator == token.NotIndicator }

func at(node ast.Node, format string, args ...any) error {
	return &yaml.SyntaxError{Token: node.GetToken(), Message: fmt.Sprintf(format, args...)}
}

// check compares a node with the type that it is to become. Where that is text,
// it keeps a number or a boolean as it was written, so that 1.10 stays 1.10.
func check(place *ast.Node, t reflect.Type, key string) error {
	node := *place
	switch node := node.(type) {
	case *ast.AnchorNode:
		return check(&node.Value, t, key)
	case nil, *ast.NullNode, *ast.AliasNode, *ast.TagNode:
		return nil
	}
	must := func(ok bool, be string) error {
		if ok {
			return nil
		}
		return at(node, "%s must be %s", cmp.Or(key, "the file"), be)
	}
	_, scalar := node.(ast.ScalarNode)
	written := node.GetToken().Value

	switch target := reflect.New(t).Interface().(type) {
	case *json.RawMessage:
		return must(node.Type() == ast.MappingType, "a mapping")
	case *Command:
		if list, ok := node.(*ast.SequenceNode); ok {
			return joinWords(place, list, key)
		}
	case *time.Duration:
		parsed, err := time.ParseDuration(written)
		*place = ast.String(node.GetToken())
		return must(err == nil && parsed >= 0, "a duration like 90s, 5m or 8h")
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(written)); err != nil {
			return at(node, "%s: %v", key, err)
		}
		*place = ast.String(node.GetToken())
		return nil
	}

	switch t.Kind() {
	case reflect.Pointer:
		return check(place, t.Elem(), key)
	case reflect.String:
		if scalar && node.Type() != ast.LiteralType {
			*place = ast.String(node.GetToken())
		}
		return must(scalar, "text; put quotes around it if it has a colon or a bracket")
	case reflect.Bool:
		return must(node.Type() == ast.BoolType, "true or false")
	case reflect.Int, reflect.Int64:
		return must(node.Type() == ast.IntegerType, "a whole number")
	case reflect.Float64:
		return must(node.Type() == ast.IntegerType || node.Type() == ast.FloatType, "a number")
	case reflect.Slice:
		list, ok := node.(*ast.SequenceNode)
		for i := 0; ok && i < len(list.Values); i++ {
			if err := check(&list.Values[i], t.Elem(), "each item of "+key); err != nil {
				return err
			}
		}
		return must(ok, "a list, like [a, b]")
	default:
		if mapping, ok := node.(*ast.MappingNode); ok {
			return checkMapping(mapping, t)
		}
		if names, _ := keysOf(t); len(names) > 0 && len(names) < 10 {
			return must(false, "a mapping, with keys out of "+strings.Join(names, ", "))
		}
		return must(false, "a mapping of keys to values")
	}
}

func checkMapping(mapping *ast.MappingNode, t reflect.Type) error {
	names, types := keysOf(t)
	for _, pair := range mapping.Values {
		if pair.Key.IsMergeKey() {
			continue
		}
		key := pair.Key.GetToken().Value
		var value reflect.Type
		if t.Kind() == reflect.Map {
			value = t.Elem()
		} else if i := slices.Index(names, key); i >= 0 {
			value = types[i]
		} else {
			return at(pair.Key, "unknown key %q; the nearest valid one is %q", text.Line(key, 60), text.Nearest(key, names))
		}
		if err := check(&pair.Value, value, text.Line(key, 60)); err != nil {
			return err
		}
	}
	return nil
}

// keysOf returns the keys of a struct with their types, and none for a map.
func keysOf(t reflect.Type) (names []string, types []reflect.Type) {
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				names, types = append(names, name), append(types, field.Type)
			}
		}
	}
	return names, types
}
