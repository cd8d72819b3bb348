package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/tidwall/jsonc"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/yamlfile"
)

// devcontainer is the part of a devcontainer.json that says which image to use.
type devcontainer struct {
	Image string `json:"image"`
	Build struct {
		Dockerfile string            `json:"dockerfile"`
		Context    string            `json:"context"`
		Target     string            `json:"target"`
		Args       map[string]string `json:"args"`
	} `json:"build"`
}

// OfProject is [ForMachine] for the image in a project's devcontainer.json. It returns "" if there is no such file.
// To build an image runs the project's commands with the network, and so takes trust.
func OfProject(ctx context.Context, project, builder string, trust bool, opts Options) (string, error) {
	path, err := findDevcontainer(project)
	if path == "" {
		return "", err
	}
	source, err := yamlfile.Source(path)
	if err != nil {
		return "", err
	}
	var d devcontainer
	err = json.Unmarshal(jsonc.ToJSON([]byte(source)), &d) // which keeps every offset
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return "", belay.Invalid("%s:%d: %w", path, 1+strings.Count(source[:min(int(syntax.Offset), len(source))], "\n"), err)
	}
	switch _, badName := name.ParseReference(d.Image); {
	case err != nil:
		return "", belay.Invalid("%s: %w", path, err)
	case d.Image != "" && (badName != nil || strings.HasPrefix(d.Image, "-")):
		return "", belay.Invalid("%s: %.100q is not the name of an image; pass one with --image", path, d.Image)
	case d.Image != "":
		return d.Image, nil
	case d.Build.Dockerfile == "":
		return "", belay.Invalid("%s has neither `image` nor `build.dockerfile`; pass --image", path)
	}
	r := recipe{dockerfile: filepath.Join(filepath.Dir(path), d.Build.Dockerfile), context: filepath.Join(filepath.Dir(path), d.Build.Context)}
	for _, arg := range hostenv.Of(d.Build.Args) {
		r.flags = append(r.flags, "--build-arg="+arg)
	}
	if d.Build.Target != "" {
		r.flags = append(r.flags, "--target="+d.Build.Target)
	}
	switch {
	case !liesIn(r.dockerfile, project) || !liesIn(r.context, project):
		return "", belay.Invalid("%s: its Dockerfile and its context must exist, and lie in the project", path)
	case !trust:
		return "", belay.Invalid("%s builds %s, whose commands get the network; read it and pass --trust, or pass --image", path, r.dockerfile)
	}
	return r.forMachine(ctx, builder, opts)
}

// findDevcontainer looks where the format's specification says to.
func findDevcontainer(project string) (string, error) {
	for _, pattern := range []string{".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json"} {
		switch found, _ := fs.Glob(os.DirFS(project), pattern); len(found) { // the pattern is valid
		case 0:
		case 1:
			return filepath.Join(project, found[0]), nil
		default:
			return "", belay.Invalid("the project has several dev containers (%s); pass --image", strings.Join(found, ", "))
		}
	}
	return "", nil
}

func liesIn(path, dir string) bool {
	path, pathErr := filepath.EvalSymlinks(path)
	dir, dirErr := filepath.EvalSymlinks(dir)
	return cmp.Or(pathErr, dirErr) == nil && disk.Within(path, dir)
}
