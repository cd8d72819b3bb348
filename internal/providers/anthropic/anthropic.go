// Package anthropic speaks the Anthropic Messages API, as Anthropic and the clouds serve it.
package anthropic

import (
	"context"
	"encoding/json"
	"net/http"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/catalog"
)

// A Client calls one Messages endpoint.
type Client struct {
	sdk      sdk.Client
	platform model.Platform
}

// New returns a client. Only for a cloud does it use more than the endpoint:
// where that has no key, the cloud's SDK finds credentials in its usual places.
func New(ctx context.Context, endpoint model.Endpoint) (*Client, error) {
	access, err := accessOptions(ctx, endpoint)
	if err != nil {
		return nil, &model.Fault{Class: model.Unauthorized, Words: err.Error()}
	}
	return &Client{sdk.NewClient(append([]option.RequestOption{
		option.WithoutEnvironmentDefaults(),
		option.WithoutOpenTelemetry(),
		option.WithMaxRetries(0),
		option.WithHTTPClient(&http.Client{Transport: endpoint}),
	}, access...)...), endpoint.Platform}, nil
}

// Send implements [model.Sender].
func (c *Client) Send(ctx context.Context, path string, header http.Header, body []byte) (*http.Response, error) {
	method, options := http.MethodGet, []option.RequestOption(nil)
	if body != nil {
		method, options = http.MethodPost, append(options, option.WithRequestBody("application/json", body))
	}
	for name, values := range header {
		options = append(options, option.WithHeaderDel(name))
		for _, value := range values {
			options = append(options, option.WithHeaderAdd(name, value))
		}
	}
	if version, ok := cloudVersions[c.platform]; ok {
		options = append(options, option.WithHeader("Anthropic-Version", version))
	}
	var resp *http.Response
	if err := c.sdk.Execute(ctx, method, path, nil, &resp, options...); err != nil {
		return nil, model.Unanswered(ctx, err)
	}
	return resp, nil
}

// Stream implements [model.Client].
func (c *Client) Stream(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Reply, error) {
	return model.Stream(ctx, c, "v1/messages", c.request(req), &assembler{emit: emit, byIndex: map[int]*block{}})
}

// Workarounds implements [model.Client].
func (*Client) Workarounds() []model.Workaround {
	return []model.Workaround{model.NoEagerInput, model.NoStrict, model.NoSummary, model.NoCacheOptions, model.AllReasoning}
}

// A capability is nil in a list that does not mention it.
type capability struct{ Supported bool }

func (c *capability) lacking() bool { return c != nil && !c.Supported }

type listedModel struct {
	ID           string
	Window       model.Count `json:"max_input_tokens"`
	MaxOutput    model.Count `json:"max_tokens"`
	Capabilities struct {
		Effort     map[string]json.RawMessage // "supported", and a capability for each level
		ImageInput *capability                `json:"image_input"`
		Thinking   struct {
			Types struct{ Adaptive *capability }
		}
	}
}

// Models implements [model.Client]. The clouds have no such list.
func (c *Client) Models(ctx context.Context) (map[string]catalog.Facts, error) {
	if c.platform == model.Bedrock || c.platform == model.Vertex || c.platform == model.Foundry {
		return nil, nil
	}
	list, err := model.Fetch[struct{ Data []listedModel }](ctx, c, "v1/models?limit=1000", nil)
	models := map[string]catalog.Facts{}
	for _, m := range list.Data {
		can := m.Capabilities
		models[m.ID] = catalog.Facts{
			Window: int64(m.Window), MaxOutput: int64(m.MaxOutput), Efforts: m.efforts(),
			TextOnly: can.ImageInput.lacking(), NoSummary: can.Thinking.Types.Adaptive.lacking(),
		}
	}
	return models, err
}

func (m listedModel) efforts() []string {
	if m.Capabilities.Effort == nil {
		return nil
	}
	efforts := []string{}
	for _, level := range catalog.Efforts() {
		var can capability
		if json.Unmarshal(m.Capabilities.Effort[level], &can) == nil && can.Supported {
			efforts = append(efforts, level)
		}
	}
	return efforts
}
