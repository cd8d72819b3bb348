package openai

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/belay/belay/internal/model"
)

type reasoningOptions struct {
	Effort  string `json:"effort,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// A function describes a tool.
type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}

func functionOf(tool model.Tool) function { return function{tool.Name, tool.Description, tool.Schema} }

// An invocation is what a call asks for.
type invocation struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

func invocationOf(call model.Call) invocation {
	arguments, _ := call.Object()
	return invocation{call.SafeName(), string(arguments)}
}

// typed returns an object that has only its type.
func typed(name string) model.JSON { return model.JSON{[]byte(`{"type":"` + name + `"}`)} }

// from returns a message that has only its role.
func from(role string) model.JSON { return model.JSON{[]byte(`{"role":"` + role + `"}`)} }

func message(role string, content model.JSON) model.JSON { return from(role).With("content", content) }

// maxCallID is the longest id of a call that OpenAI takes.
const maxCallID = 40

// callID returns the id that a call has on the wire. Mistral takes only nine letters and digits.
func callID(req model.Request, id string) string {
	if len(id) <= maxCallID && !req.Has(model.ShortCallIDs) {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:])[:9]
}
