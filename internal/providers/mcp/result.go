package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/tools"
)

const maxImages = 10

// resultOf turns a server's answer into text and images. Received is the answer as it was sent.
func resultOf(ctx context.Context, answer *sdk.CallToolResult, received *recording, scope tools.Scope) tools.Result {
	result := tools.Result{Failed: answer.IsError}
	var parts []string
	addImage := func(data []byte) string {
		image, description, err := model.NewImage(data)
		switch {
		case err != nil:
			return fmt.Sprintf("[%d bytes are left out: %v]", len(data), err)
		case len(result.Images) == maxImages:
			return "[a further image is left out]"
		}
		result.Images = append(result.Images, image)
		return "[an image, " + description + "]"
	}
	for _, content := range answer.Content {
		part := "[content that the model cannot take is left out]"
		switch content := content.(type) {
		case *sdk.TextContent:
			part = content.Text
		case *sdk.ImageContent:
			part = addImage(content.Data)
		case *sdk.ResourceLink:
			part = fmt.Sprintf("[%s: %s]", content.Name, content.URI)
		case *sdk.EmbeddedResource:
			if resource := content.Resource; resource != nil && len(resource.Blob) > 0 {
				part = addImage(resource.Blob)
			} else if resource != nil {
				part = resource.Text
			}
		}
		parts = append(parts, part)
	}
	if structured := answer.StructuredContent; structured != nil && !slices.ContainsFunc(parts, func(part string) bool { return repeats(part, structured) }) {
		parts = append(parts, received.asSent(structured))
	}
	result.Output = scope.BoundAndKeep(ctx, strings.Join(parts, "\n"))
	return result
}

// repeats reports whether a text says all that the structured content does. Many servers
// send the one as the other, some of them inside an object with a single key.
func repeats(text string, structured any) bool {
	if object, ok := structured.(map[string]any); ok && len(object) == 1 {
		for _, only := range object {
			if only == text || sameJSON([]byte(text), only) {
				return true
			}
		}
	}
	return sameJSON([]byte(text), structured)
}

func progressLine(p *sdk.ProgressNotificationParams) string {
	if p.Total > 0 {
		return strings.TrimSpace(fmt.Sprintf("%g/%g %s", p.Progress, p.Total, p.Message))
	}
	if p.Message == "" {
		return fmt.Sprint(p.Progress)
	}
	return p.Message
}
