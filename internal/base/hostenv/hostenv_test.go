package hostenv_test

import (
	"testing"

	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/testkit"
)

func TestMirrorLosesOnlyItsLogin(t *testing.T) {
	t.Setenv("HOME", testkit.Tree{".npmrc": "registry=https://me:s3cret@npm.test/"}.Dir(t))
	t.Setenv("NPM_CONFIG_USERCONFIG", "")
	t.Setenv("GOPROXY", "https://me:s3@cret@a.test/go,https://token@b.test,direct")
	t.Setenv("HTTPS_PROXY", "http://me:s3cret@proxy.test")
	env := hostenv.Capture()
	testkit.Equal(t, "the variables", [3]string{env.Get("GOPROXY"), env.Get(hostenv.NPMVariable), env.Get("HTTPS_PROXY")},
		[3]string{"https://a.test/go,https://b.test,direct", "registry=https://npm.test/", ""})
	testkit.Equal(t, "what goes to another machine", [2]string{env.Portable().Get("GOPROXY"), env.Portable().Get("HOME")}, [2]string{env.Get("GOPROXY"), ""})
}
