package providers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/providers/sandbox"
	"github.com/belay/belay/internal/testkit"
)

func TestSandboxShowsToolchainsAndNoSecrets(t *testing.T) {
	testkit.NeedSandbox(t)
	home := testkit.Tree{
		".ssh/id": "SECRET", ".npmrc": "SECRET", ".cargo/credentials.toml": "SECRET", ".local/share/keyrings/login": "SECRET",
		".nvm/v1/etc/npmrc": "SECRET", "go/src/private/x.go": "SECRET", "tools/belay/store.db": "SECRET",
		"tools/.env": "SECRET", "tools/passwords.txt": "SECRET", "tools/.private/notes": "SECRET", "tools/work/prod.env": "SECRET",
		"maven/conf/settings.xml": "SECRET", "maven/lib/deploy.key": "SECRET",

		"maven/bin/mvn":               "#!/bin/sh\ncat ~/maven/conf/logging/settings; . ~/tools/common.sh",
		"maven/conf/logging/settings": "maven\n",
		"tools/common.sh":             "echo common",
		".cargo/bin/cargo-x":          "#!/bin/sh\ncat ~/.cargo/registry/crate",
		".cargo/registry/crate":       "crate\n",
		".nvm/v1/bin/node-x":          "#!/bin/sh\ncat $(dirname $0)/../lib/runtime",
		".nvm/v1/lib/runtime":         "node\n",
		".local/bin/linked":           "-> ../../apps/app/bin/linked",
		".local/bin/nickname":         "-> linked",
		".local/bin/loop":             "-> ../bin/loop",
		".local/bin/key":              "-> ../../.ssh/id",
		"apps/app/bin/linked":         "#!/bin/sh\ncat ~/apps/app/share/data",
		"apps/app/share/data":         "linked\n",
		"go/bin/go-x":                 "#!/bin/sh\ncat ~/go/pkg/mod/module",
		"go/pkg/mod/module":           "module\n",
		"tools/loose":                 "#!/bin/sh\necho loose",
		".npm/_cacache/index-v5/i":    "npm\n",
	}.Dir(t)
	testkit.Shell(t, home, "chmod +x */bin/* .cargo/bin/* .nvm/v1/bin/* apps/app/bin/* tools/loose")
	testkit.Shell(t, home, "mkdir tools2; cd tools2; seq 3100 | xargs touch; echo SECRET > prod.env")
	before := testkit.Exactly(t, home)

	path := strings.ReplaceAll("~/.cargo/bin:~/.nvm/v1/bin:~/.local/bin:~/go/bin:~/maven/bin:~/tools:~/tools2:~:/:.:/usr/bin:/bin", "~", home)
	b := open(t, sandbox.Environment{Hidden: filepath.Join(home, "tools", "belay")}, func(spec *belay.WorkspaceSpec) {
		spec.Env = []string{"HOME=" + home, "PATH=" + path}
	})

	testkit.Equal(t, "tools", b.sh("cargo-x; node-x; nickname; go-x; loose; mvn; cat ~/.npm/_cacache/index-v5/i"), "crate\nnode\nlinked\nmodule\nloose\nmaven\ncommon\nnpm\n")
	testkit.Equal(t, "directory", b.sh("pwd"), b.spec.Path+"/sub\n")
	found, _ := b.try("grep -Rls SECRET ~ /tmp; ls -d /etc/shadow /proc/1/root/* " + b.spec.Scratch + " 2>/dev/null")
	testkit.Equal(t, "secrets in view", found, "")

	written, _ := b.try(`for f in ~/.cargo/bin/cargo-x ~/go/pkg/mod/new ~/.nvm/v1/lib/runtime /usr/new /etc/passwd /new /proc/1/exe; do
		mount -o remount,rw $(dirname $f); (: >> $f) && echo $f; done 2>/dev/null`)
	testkit.Equal(t, "files that could be written", written, "")
	b.sh("echo scratch > ~/.bashrc")
	testkit.Equal(t, "the real home", testkit.Exactly(t, home), before)
}

func TestSandboxStartsAgainPastALinkInItsScratchSpace(t *testing.T) {
	testkit.NeedSandbox(t)
	home, outside := testkit.Tree{"go/pkg/mod/module": "module\n"}.Dir(t), testkit.TempDir(t)
	b := open(t, sandbox.Environment{}, func(spec *belay.WorkspaceSpec) { spec.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")} })
	b.sh("echo kept > /tmp/note; mv ~/go ~/moved; ln -s /oldroot" + outside + " ~/go")
	testkit.Check(t, b.Restore(t.Context(), b.first))

	testkit.Equal(t, "after the restart", b.sh("cat /tmp/note ~/go/pkg/mod/module"), "kept\nmodule\n")
	testkit.Equal(t, "outside", testkit.Exactly(t, outside), testkit.Tree{})
}

func TestSandboxChangesNothingAroundAMountInAMount(t *testing.T) {
	testkit.NeedSandbox(t)
	host := testkit.Tree{"data/kept": "kept\n", "data/sub/deep": "deep\n", "other": "other\n"}.Dir(t)
	before := testkit.Exactly(t, host)
	b := open(t, sandbox.Environment{}, func(spec *belay.WorkspaceSpec) {
		spec.Mounts = []belay.Mount{
			{From: host + "/data", To: "/data", Writable: true}, {From: host + "/data/kept", To: "/data/kept"}, {From: host + "/other", To: "/data/sub/deep"},
		}
	})
	testkit.Equal(t, "the files", b.sh("cat /data/kept /data/sub/deep; ! (echo x > /data/kept) 2> /dev/null"), "kept\nother\n")
	testkit.Equal(t, "the host's", testkit.Exactly(t, host), before)
}
