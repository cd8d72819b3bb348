package image

import (
	"testing"

	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/testkit"
)

func TestImageOfAProject(t *testing.T) {
	const usual = ".devcontainer/devcontainer.json"
	builder := testkit.Tree{"builder": "#!/bin/sh\necho progress; echo \"$*\" | tr -d /"}.Dir(t) + "/builder"
	testkit.Shell(t, ".", "chmod +x "+builder)
	of := func(files testkit.Tree, trust bool) (string, error) {
		return OfProject(t.Context(), files.Dir(t), builder, trust, Options{Note: func(string) {}})
	}
	for _, files := range []testkit.Tree{
		{usual: "\ufeff// a comment\r\n{\r\n  \"Image\": \"debian:12\", /* \"more\" */\r\n}\r\n", ".devcontainer.json": "{}"},
		{".devcontainer.json": `{"image": "debian:12"}`},
		{".devcontainer/go/devcontainer.json": `{"image": "debian:12"}`},
	} {
		name, err := of(files, false)
		testkit.Check(t, err)
		testkit.Equal(t, "the image", name, "debian:12")
	}

	built := testkit.Tree{usual: `{"build": {"dockerfile": "Dockerfile", "context": "..", "args": {"A": "1"}, "target": "dev"}}`, ".devcontainer/Dockerfile": ""}
	name, err := of(built, true)
	testkit.Check(t, err)
	testkit.Contains(t, name, ".devcontainerDockerfile --build-arg=A=1 --target=dev ")

	for want, files := range map[string]testkit.Tree{
		"pass --trust":                built,
		"devcontainer.json:2:":        {usual: "{\n  image: 1}"},
		"neither `image` nor":         {usual: `{"dockerComposeFile": "compose.yaml"}`},
		"is not the name of an image": {usual: `{"image": "--privileged"}`},
		"lie in the project":          {usual: `{"build": {"dockerfile": "devcontainer.json", "context": "../.."}}`},
		"several dev containers":      {".devcontainer/a/devcontainer.json": "", ".devcontainer/b/devcontainer.json": ""},
	} {
		_, err := of(files, false)
		testkit.Fails(t, err, want)
	}
}

func TestDockerfileWithNoBuilderSaysWhatIsNeeded(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Import(t.Context(), testkit.Objects(t), home.At(t.TempDir()), testkit.Tree{"dev.Dockerfile": "FROM debian"}.Dir(t)+"/dev.Dockerfile", Options{})
	testkit.Fails(t, err, "to build a Dockerfile takes docker or podman; docker is not installed; podman is not installed")
}
