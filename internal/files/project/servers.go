package project

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/snapshot"
)

// ServersFile is where a repository names its MCP servers.
const ServersFile = ".mcp.json"

// maxServers is how many servers one file may have.
const maxServers = 50

// A Server is an MCP server of the repository's. A program is one for the run's environment.
type Server struct {
	belay.MCPServer
	// Line is the command line with which an agent would start the program.
	Line string
	// Needs names the variables for which it has no default. InheritEnv names the others too.
	Needs []string
	// Unusable says why it cannot be used, or is "".
	Unusable string
}

// Servers returns those of each directory from the top down to WorkDir, by name, and what is wrong with any file.
func (p Project) Servers(ctx context.Context) (all map[string]Server, skipped []string, _ error) {
	all = map[string]Server{}
	for _, dir := range p.dirs() {
		f, err := p.find(ctx, path.Join(dir, ServersFile))
		content := ""
		if f.Kind == snapshot.File {
			content, err = p.read(ctx, f)
		}
		if _, tooLarge := errors.AsType[*fs.PathError](err); err != nil && !tooLarge {
			return nil, nil, err
		}
		if err == nil {
			fromWorkDir, _ := filepath.Rel(p.WorkDir, dir) // both are relative
			var found map[string]Server
			found, err = ParseServers(content, fromWorkDir)
			maps.Copy(all, found)
		}
		if err != nil {
			skipped = append(skipped, fmt.Sprintf("skipped %s: %v", f.path, err))
		}
	}
	return all, skipped, nil
}

type serverEntry struct {
	Type, Command, URL string
	Args               []string
	Env, Headers       map[string]string
	Disabled           bool
}

// ParseServers reads the text of a [ServersFile], whose programs are to start in dir.
func ParseServers(content, dir string) (map[string]Server, error) {
	var file struct{ MCPServers map[string]json.RawMessage }
	if strings.TrimSpace(content) == "" {
		return nil, nil
	}
	err := json.Unmarshal([]byte(content), &file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+strings.Count(content[:max(0, syntax.Offset-1)], "\n"), err)
	}
	switch {
	case err != nil || file.MCPServers == nil:
		return nil, errors.New("it has no object named mcpServers")
	case len(file.MCPServers) > maxServers:
		return nil, fmt.Errorf("it has more than %d servers", maxServers)
	}
	servers := map[string]Server{}
	for name, encoded := range file.MCPServers {
		var entry serverEntry
		switch err := json.Unmarshal(encoded, &entry); {
		case err != nil:
			servers[name] = Server{Unusable: "its args, env and headers must hold strings"}
		case entry.Disabled:
		case strings.EqualFold(entry.Type, "sse") || strings.EqualFold(entry.Type, "ws"):
			servers[name] = Server{Unusable: "Belay speaks stdio and streamable HTTP, and not " + entry.Type}
		case entry.URL != "":
			servers[name] = entry.overHTTP()
		case entry.Command != "":
			servers[name] = entry.program(dir)
		default:
			servers[name] = Server{Unusable: "it has neither a command nor a url"}
		}
	}
	return servers, nil
}

// reference matches ${NAME} and ${NAME:-DEFAULT}.
var reference = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-([^}]*))?\}`)

func (e serverEntry) overHTTP() Server {
	withoutDefaults := func(value string) string {
		return reference.ReplaceAllStringFunc(value, func(written string) string {
			parts := reference.FindStringSubmatch(written)
			if parts[2] != "" && secret.Value(parts[1]) == "" {
				return parts[3]
			}
			return "${" + parts[1] + "}"
		})
	}
	for name, value := range e.Headers {
		e.Headers[name] = withoutDefaults(value)
	}
	return Server{MCPServer: belay.MCPServer{URL: withoutDefaults(e.URL), Headers: e.Headers, Optional: true}}
}

// program leaves the variables to a shell in the environment, so that no value of one is stored.
func (e serverEntry) program(dir string) Server {
	var s Server
	var words []string
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		words = append(words, s.quote(name+"="+e.Env[name]))
	}
	if len(words) > 0 {
		words = slices.Insert(words, 0, "env")
	}
	for _, word := range append([]string{e.Command}, e.Args...) {
		words = append(words, s.quote(word))
	}
	s.Line = strings.Join(words, " ")
	s.Command, s.Args, s.Workspace, s.Optional = "sh", []string{"-c", "cd " + text.ShellWord(dir) + " && exec " + s.Line}, true, true
	return s
}

// quote returns a word of shell in which only the references are expanded, and takes note of those.
func (s *Server) quote(word string) (quoted string) {
	literals := reference.Split(word, -1)
	for i, parts := range reference.FindAllStringSubmatch(word, -1) {
		name, fallback := parts[1], strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(parts[2])
		switch name {
		case "CLAUDE_PROJECT_DIR", "workspaceFolder":
			name = "PWD"
		case "PWD", "HOME", "PATH", "USER": // the environment has its own
		default:
			s.InheritEnv = append(s.InheritEnv, name)
			if fallback == "" {
				s.Needs = append(s.Needs, name)
			}
		}
		quoted += text.ShellWord(literals[i]) + `"${` + name + fallback + `}"`
	}
	return quoted + text.ShellWord(literals[len(literals)-1])
}
