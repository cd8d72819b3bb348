package sandbox

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/hostenv"
)

// cacheDir is where commands find the build caches of their source.
const cacheDir = "/var/cache/belay"

// A view is the files and variables that commands get.
type view struct {
	mounts mounts
	// covers holds what is to be hidden, if it comes to be in view.
	covers mounts
	// searched holds the installations that have been searched for those.
	searched []string
	// own holds the directories of Belay's that commands can write to.
	own []string
	env hostenv.Env
	// loader is the command line that the supervisor's must follow, if any.
	loader []string

	user      user
	workspace string
	home      string // the user's, and the scratch home's place
	hidden    string
}

func newView(spec belay.WorkspaceSpec, hidden string) (_ *view, err error) {
	v := &view{env: slices.Concat(git.Anonymous.Variables(), spec.Env), workspace: spec.Path, hidden: hidden}
	if v.user, err = userOf(spec); err != nil {
		return nil, err
	}
	if v.user.standIn || spec.Root != "" {
		v.set("USER", v.user.name)
		v.set("LOGNAME", v.user.name)
	}
	// The scratch home takes the path of the real one, so that tools find their
	// read-only installations where they expect them.
	v.home = filepath.Clean(v.env.Get("HOME"))
	if spec.Root != "" {
		v.home = v.user.home
	}
	if !filepath.IsAbs(v.home) || v.home == "/" || v.inWorkspace(v.home) || spec.Root != "" && !canBeHome(spec.Root, v.home) {
		v.home = "/home/belay"
	}
	v.mounts = append(kernelMounts(),
		mount{writable, filepath.Join(spec.Scratch, "tmp"), "/tmp"},
		mount{blank, "", "/var/tmp"},
		mount{writable, spec.Cache, cacheDir},
		mount{writable, spec.Files.Dir(), spec.Path},
	)
	if !spec.WritableRoot || spec.PrivateHome {
		v.mounts = append(v.mounts, mount{writable, filepath.Join(spec.Scratch, "home"), v.home})
	}
	if err := v.showOwnFiles(spec); err != nil {
		return nil, err
	}
	for _, m := range spec.Mounts {
		how := shown
		if m.Writable {
			how = writable
		}
		v.mounts = append(v.mounts, mount{how, m.From, m.To})
	}
	v.own = []string{spec.Scratch, spec.Cache, spec.Files.Dir()}
	for _, file := range spec.SecretFiles {
		v.mounts = append(v.mounts, mount{shown, file.From, filepath.Join(spec.Path, file.To)})
	}
	if spec.Root != "" {
		if err := v.showImage(spec); err != nil {
			return nil, err
		}
	} else {
		v.mounts = append(systemMounts(), v.mounts...)
		v.showToolchains()
		v.showPackages(spec)
		v.cover()
		if outer, _ := v.mounts.above(hidden); outer.how == readOnly {
			v.mounts = append(v.mounts, mount{blank, "", hidden})
		}
	}
	v.set("HOME", v.home)
	v.set("XDG_CACHE_HOME", cacheDir)
	return v, nil
}

func (v *view) owns(dir string) bool {
	return slices.ContainsFunc(v.own, func(own string) bool { return disk.Within(dir, own) })
}

func (v *view) set(name, value string) { v.env = append(v.env, name+"="+value) }

// show mounts a path of the host read-only, unless it is in view already or
// would give away too much.
func (v *view) show(path string) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsAbs(path) {
		return
	}
	path = filepath.Clean(path)
	home, _ := filepath.EvalSymlinks(v.home)
	for _, p := range []string{path, resolved} {
		if disk.Within(v.home, p) || disk.Within(home, p) || disk.Within("/tmp", p) || disk.Within(cacheDir, p) ||
			v.inWorkspace(p) || v.hidden != "" && disk.Within(p, v.hidden) {
			return
		}
	}
	if outer, found := v.mounts.above(path); found && (outer.how != writable || !v.owns(outer.from)) {
		return
	}
	// What was shown of its inside is now redundant, and may lie behind a link.
	v.mounts = slices.DeleteFunc(v.mounts, func(m mount) bool { return m.how == readOnly && disk.Within(m.to, path) })
	v.mounts = append(v.mounts, mount{readOnly, path, path})
}

func (v *view) inWorkspace(path string) bool { return disk.Within(path, v.workspace) }

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
