// Package repair changes a request that a service has refused into one that it
// takes. The transcript stays as it is: a repair changes only what is sent.
package repair

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
)

// A Kind is a kind of repair. Its value is stored.
type Kind string

// The kinds of repair.
const (
	DropReasoning Kind = "drop_reasoning" // of the turns up to Limit
	DropImage     Kind = "drop_image"     // the one with the digest Of
	LimitImages   Kind = "limit_images"   // to the newest Limit
	CleanMessage  Kind = "clean_message"  // the one with the digest Of
	DropMessage   Kind = "drop_message"   // the one with the digest Of
	SimplifyTool  Kind = "simplify_tool"  // the one with the digest Of
	DropTool      Kind = "drop_tool"      // the one with the digest Of
	UseWorkaround Kind = "use_workaround" // the one named Of
	ChangeEffort  Kind = "change_effort"  // from Of to To
	RaiseOutput   Kind = "raise_output"   // to at least Limit
	LimitOutput   Kind = "limit_output"   // to at most Limit
)

// everyTurn is the limit of a repair for a service that never takes reasoning back.
const everyTurn = math.MaxInt32

// A Repair is one change to every later request of a run to one model. Its JSON is a stored format.
type Repair struct {
	Kind  Kind   `json:"kind"`
	Of    string `json:"of,omitempty"`
	To    string `json:"to,omitempty"`
	Limit int64  `json:"limit,omitempty"`
}

// A List holds repairs, oldest first.
type List []Repair

// index returns the set of the repairs, and of their kinds.
func (l List) index() map[Repair]bool {
	has := make(map[Repair]bool, len(l))
	for _, r := range l {
		has[r], has[Repair{Kind: r.Kind}] = true, true
	}
	return has
}

// Apply returns the request with the repairs made.
func (l List) Apply(req model.Request) model.Request {
	if len(l) == 0 {
		return req
	}
	reasoningAfter, maxImages, maxOutput := int64(-1), int64(math.MaxInt64), int64(math.MaxInt64)
	req.Workarounds = slices.Clone(req.Workarounds)
	for _, r := range l {
		switch r.Kind {
		case DropReasoning:
			reasoningAfter = max(reasoningAfter, r.Limit)
		case LimitImages:
			maxImages = min(maxImages, r.Limit)
		case UseWorkaround:
			req.Workarounds = append(req.Workarounds, model.Workaround(r.Of))
		case ChangeEffort:
			if req.Effort == r.Of {
				req.Effort = r.To
			}
		case RaiseOutput:
			req.MaxOutput = max(req.MaxOutput, r.Limit)
		case LimitOutput:
			maxOutput = min(maxOutput, r.Limit)
		default: // it has a digest
		}
	}
	has := l.index()
	req.MaxOutput = min(req.MaxOutput, maxOutput)
	req.Tools = repairTools(req.Tools, has)
	req.Messages = repairMessages(req.Messages, has, reasoningAfter, maxImages)
	return req
}

// WithoutStale returns the list without the repairs of messages and images that are not among these.
func (l List) WithoutStale(messages []model.Message) List {
	present := map[string]bool{}
	for _, m := range messages {
		present[m.Digest()] = true
		for _, image := range m.Images() {
			present[image.Digest()] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(l), func(r Repair) bool {
		return (r.Kind == DropImage || r.Kind == CleanMessage || r.Kind == DropMessage) && !present[r.Of]
	})
}

func repairTools(tools []model.Tool, has map[Repair]bool) (repaired []model.Tool) {
	if !has[Repair{Kind: SimplifyTool}] && !has[Repair{Kind: DropTool}] {
		return tools
	}
	for _, tool := range tools {
		switch digest := tool.Digest(); {
		case has[Repair{Kind: DropTool, Of: digest}]:
		case has[Repair{Kind: SimplifyTool, Of: digest}]:
			repaired = append(repaired, simplified(tool))
		default:
			repaired = append(repaired, tool)
		}
	}
	return repaired
}

var workaroundDescriptions = map[model.Workaround]string{
	model.NoSummary:           "stopped asking for reasoning to be streamed",
	model.NoEagerInput:        "stopped asking for arguments to be streamed",
	model.NoStrict:            "stopped asking for strict schemas",
	model.NoEncryption:        "stopped asking for encrypted reasoning",
	model.NoCacheOptions:      "stopped asking for caching",
	model.NoStreamOptions:     "stopped asking for usage",
	model.MaxCompletionTokens: "sent the limit on output as max_completion_tokens",
	model.ShortCallIDs:        "shortened the ids of calls",
	model.AlternateRoles:      "made the roles alternate",
	model.AllReasoning:        "sent every reply with its reasoning",
}

// describe says what repairs do to a request.
func describe(repairs List, req model.Request) string {
	var said []string
	for _, r := range repairs {
		if message := r.describe(repairs, req); !slices.Contains(said, message) {
			said = append(said, message)
		}
	}
	return strings.Join(slices.DeleteFunc(said, func(message string) bool { return message == "" }), "; ")
}

// describe covers the others of its kind among all. It returns "" if a later one undoes it.
func (r Repair) describe(all List, req model.Request) string {
	alike := slices.DeleteFunc(slices.Clone(all), func(other Repair) bool { return other.Kind != r.Kind })
	last := alike[len(alike)-1]
	switch r.Kind {
	case DropReasoning:
		return "left out earlier reasoning"
	case DropImage:
		return "left out " + text.Count(len(alike), "image")
	case LimitImages:
		if last.Limit == 0 {
			return "left out every image"
		}
		return "kept only the latest " + text.Count(last.Limit, "image")
	case CleanMessage:
		return "cleaned the text of " + text.Count(len(alike), "message")
	case DropMessage:
		return "left out " + text.Count(len(alike), "message")
	case SimplifyTool:
		return withTools("simplified the schema of ", SimplifyTool, all, req.Tools)
	case DropTool:
		return withTools("left out the tool ", DropTool, all, req.Tools)
	case UseWorkaround:
		return workaroundDescriptions[model.Workaround(r.Of)]
	case ChangeEffort:
		if last.To == "" {
			return "left the effort to the model"
		}
		return "changed the effort to " + last.To
	case LimitOutput, RaiseOutput:
		return fmt.Sprintf("set the limit on output to %d tokens", last.Limit)
	}
	return ""
}

// withTools adds the names of the tools whose last repair is of a kind.
func withTools(message string, kind Kind, all List, tools []model.Tool) string {
	var names []string
	has := all.index()
	for _, tool := range tools {
		digest := tool.Digest()
		if has[Repair{Kind: kind, Of: digest}] && (kind == DropTool || !has[Repair{Kind: DropTool, Of: digest}]) {
			names = append(names, tool.Name)
		}
	}
	if names == nil {
		return ""
	}
	return message + text.Line(strings.Join(names, ", "), 400)
}
