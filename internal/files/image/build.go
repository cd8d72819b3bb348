package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// builders holds the programs that can build a Dockerfile, in the order in which they are tried.
var builders = []string{"docker", "podman"}

var dockerfileName = regexp.MustCompile(`(?i)(^|\.)(docker|container)file($|[.-])`)

func isDockerfile(path string) bool {
	return dockerfileName.MatchString(filepath.Base(path)) && !strings.HasSuffix(path, ".tar") && isFile(path)
}

// A recipe says how to build an image.
type recipe struct {
	dockerfile, context string
	// flags holds more arguments for the builder.
	flags []string
}

// build returns the id of the image in a builder's own storage.
func (r recipe) build(ctx context.Context, builder string, opts Options) (string, error) {
	opts.Note(fmt.Sprintf("building %s with %s", r.dockerfile, builder))
	args := append([]string{"build", "--quiet", "--file", r.dockerfile}, r.flags...)
	if opts.Arch != "" {
		args = append(args, "--platform", "linux/"+opts.Arch)
	}
	printed, err := runBuilder(ctx, builder, append(args, r.context)...)
	return printed[strings.LastIndex(printed, "\n")+1:], err
}

// buildTarball builds a Dockerfile in its directory, with the first builder that answers, and saves the image.
func buildTarball(ctx context.Context, dockerfile, tarball string, opts Options) error {
	var problems []string
	for _, builder := range builders {
		if _, err := runBuilder(ctx, builder, "version"); err != nil { // which asks the daemon too
			problems = append(problems, text.Line(err.Error(), 200))
			continue
		}
		id, err := recipe{dockerfile: dockerfile, context: filepath.Dir(dockerfile)}.build(ctx, builder, opts)
		if err == nil {
			_, err = runBuilder(ctx, builder, "save", "--output", tarball, id)
		}
		return err
	}
	return fmt.Errorf("to build a Dockerfile takes %s; %s. Install one, or build it elsewhere and pass the image's name or tarball", strings.Join(builders, " or "), strings.Join(problems, "; "))
}

func runBuilder(ctx context.Context, builder string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, builder, args...)
	cmd.Stderr, cmd.Cancel = &stderr, func() error { return cmd.Process.Signal(os.Interrupt) }
	printed, err := cmd.Output()
	switch words := strings.TrimSpace(stderr.String()); {
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%s is not installed", builder)
	case err != nil:
		return "", fmt.Errorf("%s %s: %s", builder, args[0], cmp.Or(words[max(0, len(words)-2000):], err.Error()))
	}
	return strings.TrimSpace(string(printed)), nil
}

// ForMachine returns the name that a machine is to be made from. Ref is an image's name, or a Dockerfile for the builder.
func ForMachine(ctx context.Context, ref, builder string, opts Options) (string, error) {
	switch path, _, _ := strings.Cut(ref, "@sha256:"); {
	case isDockerfile(path):
		return recipe{dockerfile: path, context: filepath.Dir(path)}.forMachine(ctx, builder, opts)
	case isPath(path):
		return "", belay.Invalid("the environment makes its machines from an image's name or a Dockerfile, and %s is neither; load it there, and pass its name", path)
	case strings.HasPrefix(ref, "-") || strings.ContainsFunc(ref, func(r rune) bool { return r <= ' ' }):
		return "", belay.Invalid("%.100q is not the name of an image", ref)
	}
	return ref, nil
}

func (r recipe) forMachine(ctx context.Context, builder string, opts Options) (string, error) {
	if builder == "" {
		return "", belay.Invalid("the environment has no `builder` for %s; build the image, and pass its name with --image", r.dockerfile)
	}
	id, err := r.build(ctx, builder, opts)
	if err != nil {
		return "", belay.Invalid("build %s: %w", r.dockerfile, err)
	}
	return id, nil
}
