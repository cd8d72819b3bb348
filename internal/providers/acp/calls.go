package acp

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/tools"
)

// A report is an update of any kind. One about a call says only what has changed.
type report struct {
	SessionUpdate string
	Content       json.RawMessage // a block of text, or a call's list of blocks
	Entries       json.RawMessage
	Description   string // of a notice, which also has a Title
	Name          string // of a call's tool, which not every agent gives

	ToolCallID, Title, Kind, Status string
	RawInput                        map[string]json.RawMessage
	RawOutput                       json.RawMessage
	Locations                       []struct{ Path string }
	Meta                            meta `json:"_meta"`
}

// meta is what agents say of a call outside the protocol's own fields.
type meta struct {
	// Output and MCP are Codex's.
	Output struct{ Data string } `json:"terminal_output_delta"`
	MCP    bool                  `json:"is_mcp_tool_call"`
	Gemini struct {
		MCP struct {
			Server string `json:"server_name"`
		}
	} `json:"gemini-cli"`
}

type block struct {
	Text, Path string
	Content    struct{ Text string }
}

// A call is all that an agent has said of one.
type call struct {
	report
	paths     []string
	output    string
	announced bool
	// streamed is the output that has come in pieces.
	streamed tools.Capture
}

func (s *session) translate(r report) (events []belay.EventData) {
	var chunk block
	_ = json.Unmarshal(r.Content, &chunk)
	switch r.SessionUpdate {
	case "agent_message_chunk":
		return []belay.EventData{belay.TextDelta{Text: chunk.Text}}
	case "agent_thought_chunk":
		return []belay.EventData{belay.ReasoningDelta{Text: chunk.Text}}
	case "plan":
		return []belay.EventData{belay.Custom{Name: "plan", Value: r.Entries}}
	case "notice":
		notice, _ := json.Marshal(strings.TrimSpace(r.Title + "\n" + r.Description)) // a string cannot fail
		return []belay.EventData{belay.Custom{Name: "notice", Value: notice}}
	case "tool_call", "tool_call_update":
	default:
		return nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.merge(r)
	event, known := c.event()
	done := c.Status == "completed" || c.Status == "failed"
	if done {
		delete(s.calls, c.ToolCallID)
	}
	switch {
	case c.bridged(), done && c.Kind+c.Title == "": // the bridge logs the one, and the other has been reported
		return nil
	case !c.announced && (known || done):
		c.announced, events = true, append(events, event)
	}
	if done {
		return append(events, belay.ToolResult{ID: event.ID, Name: event.Name, Output: c.output, Failed: c.failed()})
	}
	if line := c.progress(r); c.announced && line != "" {
		events = append(events, belay.ToolProgress{ID: event.ID, Line: line})
	}
	return events
}

// progress returns the last line of a running call's output, if r added to that.
func (c *call) progress(r report) string {
	var output string
	switch {
	case r.Meta.Output.Data != "":
		output = c.streamed.Text()
	case c.Status == "in_progress" && len(r.Content) > 0:
		output = c.output
	}
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:]
}

// permission returns nil for a call that the bridge will judge. It also returns the call's
// event, if that has not been sent yet.
func (s *session) permission(r report) (*agent.Permission, belay.EventData) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.merge(r)
	event, _ := c.event()
	permission := &agent.Permission{Call: event, Paths: slices.Clone(c.paths)}
	switch {
	case c.bridged():
		return nil, nil
	case c.announced:
		return permission, nil
	}
	c.announced = true
	return permission, event
}

var fence = regexp.MustCompile("(?s)^```\\w*\\n(.*?)\\n?```\\n?$")

func (s *session) merge(r report) *call {
	c := s.calls[r.ToolCallID]
	if c == nil {
		c = &call{report: report{ToolCallID: r.ToolCallID, RawInput: map[string]json.RawMessage{}}}
		s.calls[r.ToolCallID] = c
	}
	if !c.bridged() {
		c.Title = cmp.Or(r.Title, c.Title)
	}
	// Codex announces a command such as cat as a read, and then asks to execute it.
	if c.kindUnknown() || r.Kind == "execute" {
		c.Kind = r.Kind
	}
	c.Meta.MCP, c.Meta.Gemini = c.Meta.MCP || r.Meta.MCP, cmp.Or(r.Meta.Gemini, c.Meta.Gemini)
	_, _ = c.streamed.Write([]byte(r.Meta.Output.Data)) // it cannot fail
	c.Name, c.Status = cmp.Or(r.Name, c.Name), cmp.Or(r.Status, c.Status)
	maps.Copy(c.RawInput, r.RawInput)
	if len(r.RawOutput) > 0 {
		c.RawOutput = r.RawOutput
	}
	var blocks []block
	_ = json.Unmarshal(r.Content, &blocks) // there need be none
	var output []string
	for _, b := range blocks {
		c.addPath(b.Path)
		if b.Content.Text != "" {
			output = append(output, fence.ReplaceAllString(b.Content.Text, "$1"))
		}
	}
	for _, location := range r.Locations {
		c.addPath(location.Path)
	}
	for _, name := range []string{"path", "file_path", "filePath", "filepath", "notebook_path"} {
		c.addPath(c.input(name))
	}
	if out := c.raw(); len(output) > 0 || r.Status == "completed" || r.Status == "failed" {
		c.output = cmp.Or(strings.Join(output, "\n"), out.Text, out.AggregatedOutput, out.Output, out.Error, c.streamed.Text())
	}
	return c
}

func (c *call) addPath(path string) {
	if path != "" && !slices.Contains(c.paths, path) {
		c.paths = append(c.paths, path)
	}
}

func (c *call) input(name string) (value string) {
	_ = json.Unmarshal(c.RawInput[name], &value) // anything else counts as absent
	return value
}

// claudeSubagent is the tool with which Claude starts a sub-agent.
const claudeSubagent = "Agent"

// bridgedTitle is how each agent names a tool of the bridge's.
var bridgedTitle = regexp.MustCompile(`^(mcp__|Tool: )?` + agent.BridgeName + `(__?|/)[\w-]+$|\(` + agent.BridgeName + ` MCP Server\)$`)

func (c *call) bridged() bool {
	switch {
	case c.Meta.MCP:
		return c.input("server") == agent.BridgeName
	case c.Meta.Gemini.MCP.Server == agent.BridgeName, strings.HasPrefix(c.Name, "mcp__"+agent.BridgeName+"__"):
		return true
	case c.Name == claudeSubagent: // the model writes its title
		return false
	}
	return c.Kind != "execute" && c.Kind != "edit" && c.Kind != "read" && bridgedTitle.MatchString(c.Title) || c.kindUnknown() && c.input("server_name") == agent.BridgeName
}

// kindUnknown reports whether only a call's arguments can say what it is. They must
// not where the agent has, since the model can add any.
func (c *call) kindUnknown() bool { return c.Kind == "" || c.Kind == "other" }

// event returns the call in Belay's terms. Known says that its main argument has come.
func (c *call) event() (event belay.ToolCall, known bool) {
	arguments := maps.Clone(c.RawInput)
	set := func(name, value string) {
		arguments[name], _ = json.Marshal(value) // a string cannot fail
		known = value != ""
	}
	event.ID, event.Name = c.ToolCallID, "other"
	switch command := c.command(); {
	case c.Kind == "execute" && !c.Meta.MCP, c.kindUnknown() && command != "" && c.input("subagent_type") == "":
		event.Name = "bash"
		set("command", cmp.Or(command, c.Title))
		known = command != ""
	case c.Kind == "edit", c.Kind == "delete", c.Kind == "move":
		event.Name = "edit"
		set("path", append(c.paths, "")[0])
	case c.Kind == "read", c.Kind == "search":
		event.Name = "read"
		set("path", append(c.paths, ".")[0])
		known = len(c.RawInput) > 0
	default:
		if c.Name == claudeSubagent || c.input("subagent_type") != "" {
			event.Name = agent.Subagent
		} else if c.Kind == "fetch" {
			event.Name = "fetch"
		}
		set("title", c.Title)
		known = len(c.RawInput) > 0
	}
	event.Arguments, _ = json.Marshal(arguments) // it came as JSON
	return event, known
}

// command returns the command line, which may come as the words that start a shell.
func (c *call) command() string {
	var words []string
	if json.Unmarshal(c.RawInput["command"], &words) != nil {
		return c.input("command")
	}
	if len(words) == 3 && strings.HasSuffix(words[0], "sh") && (words[1] == "-c" || words[1] == "-lc") {
		return words[2]
	}
	for i, word := range words {
		words[i] = text.ShellWord(word)
	}
	return strings.Join(words, " ")
}

// rawOutput has the fields in which each agent says how a call went.
type rawOutput struct {
	Text, Output, Error string
	AggregatedOutput    string `json:"aggregated_output"`
	ExitCode            int    `json:"exit_code"`
	Metadata            struct{ Exit int }
}

func (c *call) raw() (out rawOutput) {
	if json.Unmarshal(c.RawOutput, &out.Text) != nil {
		_ = json.Unmarshal(c.RawOutput, &out) // a field of another type is skipped
	}
	return out
}

// failed looks beyond the status, which for some agents says only that the tool ran.
func (c *call) failed() bool {
	out := c.raw()
	return c.Status == "failed" || out.ExitCode != 0 || out.Metadata.Exit != 0
}
